"""Misallocated credit on the demo campaign's variants, with default settings.

python benchmarks/accuracy.py
"""

import tempfile

import pandas as pd

import pmta_spark
from pmta_spark.simulation.campaign import CONTROL, VARIANTS
from pmta_spark.simulation.truth import misallocated, shares_beside_truth

SEEDS = range(21, 26)  # Kept out of all tuning.


def main() -> None:
    spark = pmta_spark.start_session()
    for variant in VARIANTS:
        rows = []
        for seed in SEEDS:
            tables = [t.cache() for t in pmta_spark.simulate(spark, variant=variant, seed=seed)]
            with tempfile.TemporaryDirectory() as output:
                results = pmta_spark.run(spark, *tables, output=output, stages=["attribute"])
                shares = shares_beside_truth(tables[1], results.to_pandas("channel_credit"))
            rows.append({**misallocated(shares), "pmta's Control": shares.loc[CONTROL, "pmta"]})
            spark.catalog.clearCache()
        means = pd.DataFrame(rows).mean()
        print(
            variant, *(f"{name} {mean:.2%}" for name, mean in means.items()), sep="  ", flush=True
        )


if __name__ == "__main__":
    main()
