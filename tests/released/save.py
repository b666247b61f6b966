"""Store small simulated runs of this version, for all later ones to open. Run it at each release.

python tests/released/save.py
"""

from dataclasses import replace
from pathlib import Path

from pyspark.sql import functions as F

import pmta_spark
from pmta_spark.models.registry import MODELS
from pmta_spark.simulation.campaign import demo


def main():
    output = Path(__file__).with_name(pmta_spark.__version__)
    output.mkdir()  # What a release stored is never replaced.
    spark = pmta_spark.start_session()
    channels = [replace(c, trigger_probability=10 * c.trigger_probability) for c in demo().channels]
    exposures, conversions = pmta_spark.simulate(spark, users=400, days=20, channels=channels)
    described = {"site": (F.hour("timestamp") % 2).cast("string"), "cost": F.lit(0.1)}
    settings = {
        "run_id": "attribution",
        "models": list(MODELS),
        "features.rate": "site",
        "channels": {"direct": "Control", "search": "Paid search"},
        "horizon_days": 7,
    }
    logs = (table.localCheckpoint() for table in (exposures.withColumns(described), conversions))
    pmta_spark.run(spark, *logs, output=output, settings=settings)
    clicks = (table.localCheckpoint() for table in pmta_spark.simulate(spark, "clicks", rows=600))
    pmta_spark.forecast(spark, *clicks, output=output, settings={"run_id": "forecast"})
    for checksum in output.rglob(".*.crc"):
        checksum.unlink()


if __name__ == "__main__":
    main()
