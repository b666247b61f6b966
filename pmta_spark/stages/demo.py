"""Run the whole job on a simulated campaign, whose true answer is known."""

import pandas as pd

from pmta_spark.errors import PmtaError
from pmta_spark.lake.manifest import fresh_name
from pmta_spark.lake.runs import Results
from pmta_spark.settings import Settings, load_settings
from pmta_spark.simulation.truth import misallocated, shares_beside_truth
from pmta_spark.stages.planning import WHOLE_RUN, output_of
from pmta_spark.stages.runner import execute
from pmta_spark.stages.simulate import campaign_of, write_simulation
from pmta_spark.stages.starting import session_for

_DEFAULTS = {"output": "pmta-demo", "models": ["pmta", "last_touch"]}


def run_demo(given: Settings) -> tuple[Results, pd.DataFrame, pd.Series]:
    """The run, each channel's share by the truth and by each model, and each model's error."""
    settings = load_settings(_DEFAULTS, given.explicit())
    if campaign_of(settings).repeats is not None:
        raise PmtaError(
            "The demo is of attribution. For clicks, use pmta simulate and pmta forecast."
        )
    folder = output_of(settings) / "simulated" / fresh_name()
    spark = session_for(settings)
    logs = write_simulation(spark, settings, folder)
    settings = load_settings(settings.explicit(), {name: log.uri for name, log in logs.items()})
    results = execute(lambda plan: spark, settings, WHOLE_RUN)
    conversions = spark.read.parquet(logs["conversions"].literal_glob)
    shares = shares_beside_truth(conversions, results.to_pandas("channel_credit"))
    return results, shares, misallocated(shares)
