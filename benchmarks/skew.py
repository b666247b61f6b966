"""Time a log in which one id has half the rows beside an even one, with 2 GB of Spark memory.

python benchmarks/skew.py FOLDER
"""

import sys
import tempfile

from pyspark.sql import functions as F
from speed import timed

import pmta_spark
from pmta_spark.simulation.drawing import START

ROWS = 10_000_000


def write_logs(folder: str) -> None:
    spark = pmta_spark.start_session()
    for name, rows in (("even", ROWS), ("clean", ROWS // 2)):
        tables = pmta_spark.simulate(spark, rows=rows, seed=21)
        for part, table in zip(("exposures", "conversions"), tables, strict=True):
            table.write.parquet(f"{folder}/{name}/{part}")
    exposures, conversions = (
        spark.read.parquet(f"{folder}/clean/{p}") for p in ("exposures", "conversions")
    )
    bot = spark.range(ROWS // 2).select(
        F.lit("0").alias("user_id"),
        F.timestamp_seconds(START.timestamp() + F.col("id")).alias("timestamp"),
        F.lit("Display").alias("channel"),
    )
    exposures.union(bot).write.parquet(f"{folder}/skewed/exposures")
    conversions.write.parquet(f"{folder}/skewed/conversions")
    spark.stop()


def main() -> None:
    with tempfile.TemporaryDirectory(dir=sys.argv[1]) as folder:
        write_logs(folder)
        seconds, shares = {}, {}
        for name in ("even", "skewed", "clean"):
            seconds[name], _ = timed(
                *("-m", "pmta_spark", "run", "--models=pmta", f"--output={folder}/{name}"),
                *(f"--{table}={folder}/{name}/{table}" for table in ("exposures", "conversions")),
                "--set=spark.spark.driver.memory=2g",
            )
            credit = pmta_spark.open_results(f"{folder}/{name}").to_pandas("channel_credit")
            shares[name] = credit.set_index("channel").share
    moved = (shares["skewed"] - shares["clean"]).abs().sum() / 2
    print(f"even {seconds['even']:.1f} s, skewed {seconds['skewed']:.1f} s")
    print(f"credit moved by the heavy id, against the same log without it: {moved:.1e}")


if __name__ == "__main__":
    main()
