"""The SparkSession: start one that suits the machine, or borrow one and hand it back unchanged."""

import os
import re
import shutil
import subprocess
import sys
from collections.abc import Mapping
from contextlib import AbstractContextManager, suppress
from pathlib import Path

import psutil
from pyspark.sql import SparkSession

from pmta_spark.cluster import SHUFFLE_PARTITIONS, configured
from pmta_spark.errors import PmtaError

_INSTALL_JAVA = (
    "install it with `sudo apt install openjdk-17-jre-headless` or `brew install openjdk@17`."
)
_OLDEST_JAVA = 17
_JVM_OPTIONS = (
    # Throughput matters here and pauses do not. Growing into memory costs a full collection a step.
    *("-XX:+UseParallelGC", "-XX:MetaspaceSize=256m", "-XX:InitialRAMPercentage=20"),
    # Short-lived rows then reuse the same pages. Touching fresh ones is slow on a virtual machine.
    f"-XX:MaxNewSize={128 * (os.cpu_count() or 1)}m",
    *["-XX:+UseTransparentHugePages"] * (sys.platform == "linux"),
)
_CGROUP_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")

# What the jobs rely on, whatever the session's defaults and Spark's version.
_SQL_SETTINGS = {
    # A bad value must make a rejected row, not end the job.
    "spark.sql.ansi.enabled": "false",
    "spark.sql.legacy.timeParserPolicy": "CORRECTED",
    "spark.sql.legacy.parquet.nanosAsLong": "true",
    "spark.sql.legacy.javaCharsets": "true",
    # With either of these, a CSV row with too few or too many fields can pass for a good one.
    "spark.sql.csv.parser.columnPruning.enabled": "false",
    "spark.sql.csv.filterPushdown.enabled": "false",
    "spark.sql.sources.partitionColumnTypeInference.enabled": "false",
    "spark.sql.caseSensitive": "false",
    "spark.sql.timestampType": "TIMESTAMP_LTZ",
    "spark.sql.parquet.outputTimestampType": "TIMESTAMP_MICROS",
    "spark.sql.execution.arrow.pyspark.enabled": "true",
    # Folded rows are few, and each partition of them costs a Python task.
    "spark.sql.optimizer.canChangeCachedPlanOutputPartitioning": "true",
}


def is_launched() -> bool:
    """Whether spark-submit or `SPARK_REMOTE` has described the session already."""
    return "PYSPARK_GATEWAY_PORT" in os.environ or "SPARK_REMOTE" in os.environ


def start_session(overrides: Mapping[str, str | bool] | None = None) -> SparkSession:
    """The session that spark-submit or `SPARK_REMOTE` describes, or else a local one."""
    config = dict(overrides or {})
    if not is_launched():
        _require_java()
        os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
        if str(config.get("spark.master", "local")).startswith("local"):
            os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
        config = _local_config() | config
    return SparkSession.builder.appName("pmta").config(map=dict(config)).getOrCreate()


def borrowed(spark: SparkSession, zone: str) -> AbstractContextManager[None]:
    """Apply the SQL settings that the jobs rely on, and afterwards restore the caller's."""
    # Stages go on to size the partitions to their data.
    partitions = {SHUFFLE_PARTITIONS: str(spark.conf.get(SHUFFLE_PARTITIONS))}
    return configured(spark, _SQL_SETTINGS | partitions | {"spark.sql.session.timeZone": zone})


def _local_config() -> dict[str, str | bool]:
    logging = Path(__file__).with_name("log4j2.properties").as_uri()
    return {
        # The other half is for the Python workers and the file cache.
        "spark.driver.memory": f"{max(_memory_bytes() // 2 // 2**20, 1024)}m",
        "spark.driver.extraJavaOptions": " ".join(
            [*_JVM_OPTIONS, f"-Dlog4j2.configurationFile={logging}"]
        ),
        "spark.ui.enabled": False,
        # A run compiles more classes than the usual 100, and evaluating uses each many times.
        "spark.sql.codegen.cache.maxEntries": "5000",
        # It records the call stack of every column expression, which triples the time to plan.
        "spark.python.sql.dataFrameDebugging.enabled": False,
        "spark.ui.showConsoleProgress": sys.stderr.isatty(),
    }


def _memory_bytes() -> int:
    """A container's limit counts, which the machine's total does not show."""
    limits = [psutil.virtual_memory().total]
    for path in _CGROUP_LIMITS:
        with suppress(OSError, ValueError):
            limits.append(int(Path(path).read_text()))
    return min(limits)


def _require_java() -> None:
    home = os.environ.get("JAVA_HOME")
    java = shutil.which("java", path=os.path.join(home, "bin") if home else None)
    banner = (
        subprocess.run([java, "-version"], capture_output=True, text=True).stderr if java else ""
    )
    version = re.search(r'version "(\d+)', banner)
    if version is None or int(version[1]) < _OLDEST_JAVA:
        where = f"in JAVA_HOME ({home})" if home else "on the PATH"
        raise PmtaError(f"Spark needs Java {_OLDEST_JAVA} or later {where}: {_INSTALL_JAVA}")
