"""Time `pmta forecast` beside MLlib's Poisson regression on the same clicks and features.

    python benchmarks/forecast_speed.py FOLDER [CLICKS]

Both read Parquet, join, fit and write a score for every click. Start-up is included.
"""

import sys
import tempfile
from pathlib import Path

from pyspark.ml import Pipeline
from pyspark.ml.feature import OneHotEncoder, StringIndexer, VectorAssembler
from pyspark.ml.regression import GeneralizedLinearRegression
from speed import timed

import pmta_spark

FEATURES = ["channel", "os", "browser"]


def poisson_regression(log: str, output: str) -> None:
    spark = pmta_spark.start_session({"spark.sql.shuffle.partitions": "16"})
    counts = spark.read.parquet(f"{log}/conversions").groupBy("click_id").count()
    clicks = spark.read.parquet(f"{log}/clicks").join(counts, "click_id", "left").fillna(0)
    codes, vectors = ([f"{name}_{part}" for name in FEATURES] for part in ("code", "vector"))
    encoder = Pipeline(
        stages=[
            StringIndexer(inputCols=FEATURES, outputCols=codes),
            OneHotEncoder(inputCols=codes, outputCols=vectors),
            VectorAssembler(inputCols=vectors, outputCol="features"),
        ]
    ).fit(clicks)
    encoded = encoder.transform(clicks)
    regression = GeneralizedLinearRegression(family="poisson", labelCol="count", regParam=1e-6)
    model = regression.fit(encoded.select("features", "count").cache())
    model.transform(encoded).select("click_id", "count", "prediction").write.parquet(output)


def main() -> None:
    rows = int(sys.argv[2]) if len(sys.argv) > 2 else 20_000_000
    log = Path(sys.argv[1]) / f"clicks-{rows}"
    if not log.exists():
        timed(
            "-m",
            "pmta_spark",
            "simulate",
            "--preset=clicks",
            f"--rows={rows}",
            "--seed=21",
            f"--output={log}",
        )
    with tempfile.TemporaryDirectory(dir=sys.argv[1]) as output:
        ours, _ = timed(
            *(
                "-m",
                "pmta_spark",
                "forecast",
                f"--output={output}",
                "--set=features.rate=os,browser",
            ),
            *(f"--{table}={log / table}" for table in ("clicks", "conversions")),
        )
        steps = pmta_spark.open_results(output).stages["forecast"].seconds
        print(f"pmta forecast {ours:.1f} s: {steps}", flush=True)
        mllib, _ = timed(__file__, "mllib", log, f"{output}/mllib")
    print(f"MLlib {mllib:.1f} s. pmta takes {ours / mllib:.2f} of its time.")


if __name__ == "__main__":
    poisson_regression(*sys.argv[2:]) if sys.argv[1] == "mllib" else main()
