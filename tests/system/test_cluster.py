"""A standalone master and two workers, whose Python has only what `make dist` ships."""

import sys
from contextlib import ExitStack

import pandas as pd
import pytest
from programs import (
    DIST,
    LOOPBACK,
    ROOT,
    SPARK_HOME,
    free_port,
    kill,
    output_of,
    running,
    spark_environment,
    wait_until,
)

import pmta_spark


def has_registered(log):
    return "Successfully registered with master" in log.read_text()


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cluster")
    output_of([sys.executable, "-m", "venv", "--without-pip", "bare"], folder)
    env = spark_environment(
        PYSPARK_PYTHON=folder / "bare/bin/python",
        SPARK_MASTER_OPTS="-Dspark.master.rest.enabled=false",
    )
    port = free_port()
    url = f"spark://{LOOPBACK}:{port}"

    def daemon(name, role, *flags):
        command = [
            SPARK_HOME / "bin/spark-class",
            f"org.apache.spark.deploy.{role}",
            "--host",
            LOOPBACK,
        ]
        return stack.enter_context(running([*command, *flags], folder / f"{name}.log", env))

    with ExitStack() as stack:
        daemon("master", "master.Master", "--port", port, "--webui-port", 0)
        size = "--cores", 1, "--memory", "1g", "--webui-port", 0
        workers = [
            daemon(name, "worker.Worker", *size, "--work-dir", folder / name, url) for name in "ab"
        ]
        wait_until(lambda: all(has_registered(folder / f"{name}.log") for name in "ab"))
        yield url, workers, env | {"PYTHONPATH": str(DIST / "libraries")}


def submit(url, campaign, output):
    """The deployment page's command, with sizes to fit this machine."""
    return [
        *(SPARK_HOME / "bin/spark-submit", "--master", url),
        *("--properties-file", ROOT / "conf/spark/cluster.conf"),
        *("--py-files", DIST / "pmta_spark.zip"),
        *("--archives", f"{DIST / 'libraries.tar.gz'}#libraries"),
        *("--conf", "spark.executorEnv.PYTHONPATH=libraries"),
        *("--executor-cores", 1, "--executor-memory", "1g", "--driver-memory", "1g"),
        *(
            "--conf",
            "spark.ui.enabled=false",
            "--conf",
            "spark.scheduler.minRegisteredResourcesRatio=1",
        ),
        *(DIST / "jobs/run.py", "--exposures", campaign[0], "--conversions", campaign[1]),
        *("--output", output.as_uri(), "--set", "fit.engine=spark"),
    ]


@pytest.mark.parametrize("loses_a_worker", [False, True])
def test_a_cluster_gives_local_modes_answer(
    cluster, campaign, campaign_run, tmp_path, loses_a_worker
):
    url, workers, env = cluster
    log = tmp_path / "driver.log"
    with running(submit(url, campaign, tmp_path / "out"), log, env) as driver:
        if loses_a_worker:
            wait_until(lambda: log.read_text().count("fit: pass") >= 2 or driver.poll(), 400)
            kill(workers[0])
        assert driver.wait(600) == 0, log.read_text()[-5000:]

    during_fit = log.read_text().partition("fit: pass")[2].rpartition("fit: pass")[0]
    assert ("Lost executor" in during_fit) == loses_a_worker
    results = pmta_spark.open_results(tmp_path / "out")
    assert results.stages["fit"].details["models"]["pmta"]["engine"] == "spark"
    for table, keys in {
        "channel_credit": ["model", "channel"],
        "predictions": ["user_id", "horizon_days"],
    }.items():
        found, local = (
            run.to_pandas(table).set_index(keys).sort_index() for run in (results, campaign_run)
        )
        pd.testing.assert_frame_equal(found, local, rtol=1e-5)
