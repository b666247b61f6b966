"""The session for a command, suited to its settings and to the size of its logs."""

import os
from collections.abc import Callable

from pyspark.sql import SparkSession

from pmta_spark import session
from pmta_spark.lake.manifest import Inputs
from pmta_spark.settings import Settings

_SMALL_LOG_BYTES = 8 * 2**20
# On a small log, compiling code and planning again take longer than the work that they save.
SMALL_LOG_CONFIG: dict[str, str | bool] = {
    "spark.driver.defaultJavaOptions": "-XX:TieredStopAtLevel=1 -XX:ReservedCodeCacheSize=256m",
    "spark.sql.codegen.wholeStage": False,
    "spark.sql.adaptive.enabled": False,
    # Nothing then merges partitions, and each costs a Python task.
    "spark.default.parallelism": str(min(os.cpu_count() or 1, 4)),
}


def session_for(settings: Settings, logs: Callable[[], Inputs] = dict) -> SparkSession:
    """`logs` lists files, and so is called only if the session is ours to shape."""
    config: dict[str, str | bool] = {}
    if not session.is_launched() and _are_small(logs()):
        config |= SMALL_LOG_CONFIG
    if settings.catalog:  # Spark's own catalog would be forgotten when the command ends.
        config["spark.sql.catalogImplementation"] = "hive"
    return session.start_session(config | settings.spark)


def _are_small(logs: Inputs) -> bool:
    sizes = [files["bytes"] for files in logs.values() if files]
    return 0 < len(sizes) == len(logs) and sum(sizes) < _SMALL_LOG_BYTES
