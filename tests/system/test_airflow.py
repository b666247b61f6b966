"""The DAG under a real Airflow scheduler, with the real spark-submit and a Hive metastore."""

import json
import os
import shutil
import sqlite3
import sys
from contextlib import ExitStack, closing
from pathlib import Path

import pandas as pd
import pytest
import yaml
from programs import (
    LOOPBACK,
    ROOT,
    TOOLS,
    free_port,
    is_listening,
    output_of,
    running,
    spark_environment,
    wait_until,
)
from pyspark.sql import functions as F

import pmta_spark

DAYS = ["2025-06-20", "2025-06-21", "2025-06-22"]
SETTINGS = {"lookback_days": 7, "models": ["pmta", "last_touch", "time_decay"], "horizon_days": 1}
QUERY = (
    "SELECT CAST(date AS STRING), model, channel, SUM(credit) FROM ads.touch_credit GROUP BY ALL"
)


class Airflow:
    def __init__(self, folder):
        self.folder, self.port = folder, free_port()
        profile = (ROOT / "conf/spark/local.conf").read_text() + "spark.driver.memory 1g\n"
        metastore = f"jdbc:derby:{folder}/metastore;create=true"
        profile += f"spark.hadoop.javax.jdo.option.ConnectionURL {metastore}\n"
        (folder / "spark.conf").write_text(
            profile + f"spark.sql.warehouse.dir {folder}/warehouse\n"
        )
        url = f"http://{LOOPBACK}:{self.port}"
        self.env = spark_environment(
            PATH=os.pathsep.join(
                [str(Path(sys.executable).parent), str(TOOLS / "airflow/bin"), os.environ["PATH"]]
            ),
            NO_PROXY=LOOPBACK,
            AIRFLOW_HOME=folder / "airflow",
            AIRFLOW__CORE__DAGS_FOLDER=ROOT / "jobs/dags",
            AIRFLOW__CORE__LOAD_EXAMPLES=False,
            AIRFLOW__CORE__DAGS_ARE_PAUSED_AT_CREATION=False,
            AIRFLOW__CORE__PARALLELISM=1,
            AIRFLOW__API__BASE_URL=url,
            AIRFLOW__CORE__EXECUTION_API_SERVER_URL=f"{url}/execution/",
            AIRFLOW_CONN_SPARK_DEFAULT=json.dumps({"conn_type": "spark", "host": "local[2]"}),
            PMTA_JOBS=ROOT / "jobs",
            PMTA_CONFIG=folder / "settings.yaml",
            PMTA_OUTPUT=folder / "out",
            PMTA_SPARK_PROFILE=folder / "spark.conf",
            PMTA_CATALOG="ads",
            PMTA_TIMEZONE="UTC",
            PMTA_FIRST_DAY=DAYS[0],
            PMTA_LAST_DAY=DAYS[-1],
            PMTA_TRAINING_DAYS=14,
            PMTA_RESTATED_DAYS=1,
        )

    def call(self, *arguments):
        return output_of([TOOLS / "airflow/bin/airflow", *arguments], self.folder, self.env)

    def serve(self, name, *flags):
        return running(
            [TOOLS / "airflow/bin/airflow", name, *flags], self.folder / f"{name}.log", self.env
        )

    def states(self, query):
        with closing(sqlite3.connect(self.folder / "airflow/airflow.db", timeout=60)) as database:
            return [state for (state,) in database.execute(query)]

    def wait_for(self, runs, which="1"):
        def are_done():
            tasks = self.states("SELECT state FROM task_instance")
            assert not {"failed", "up_for_retry"} & set(tasks), f"see {self.folder}/airflow/logs"
            return self.states(f"SELECT state FROM dag_run WHERE {which}") == ["success"] * runs

        wait_until(are_done, 1_000, every=1)

    def catalog_credit(self):
        """As a SQL user sees it."""
        command = ["spark-sql", "--properties-file", "spark.conf", "-S", "-e", QUERY]
        lines = output_of(command, self.folder, self.env).splitlines()
        rows = [line.split("\t") for line in lines if line.count("\t") == 3]
        return {(day, model, channel): float(credit) for day, model, channel, credit in rows}


def whole_run(spark, folder, exposures, model):
    """One run over the three days and the one restated before them, on the whole log."""
    dates = {"model": str(model), "from": "2025-06-19", "as_of": "2025-06-23"}
    results = pmta_spark.run(
        spark,
        exposures,
        folder / "orders",
        output=folder / "whole",
        settings=dates,
        stages=["sessionize", "attribute"],
    )
    credit = results.to_pandas("credit_by_date").astype({"date": str})
    return credit.set_index(["date", "model", "channel"]).conversions.to_dict()


def test_three_days_and_a_backfill(spark, campaign, tmp_path):
    ads, output = tmp_path / "ads", tmp_path / "out"
    dated = spark.read.parquet(str(campaign[0])).withColumn("date", F.to_date("timestamp"))
    dated.coalesce(1).write.partitionBy("date").parquet(str(ads))
    for file in ads.glob("date=2025-05-[01]*/*.parquet"):  # Older than even the fit needs.
        file.write_text("A run that opened this would fail.")
    shutil.copytree(campaign[1], tmp_path / "orders")
    inputs = {"exposures": str(ads), "conversions": str(tmp_path / "orders")}
    (tmp_path / "settings.yaml").write_text(yaml.safe_dump(SETTINGS | inputs))

    airflow = Airflow(tmp_path)
    airflow.call("db", "migrate")
    airflow.call("dags", "reserialize")
    with ExitStack() as stack:
        stack.enter_context(
            airflow.serve(
                "api-server", "--host", LOOPBACK, "--port", airflow.port, "--apps", "execution"
            )
        )
        wait_until(lambda: is_listening(airflow.port))
        stack.enter_context(airflow.serve("scheduler", "--skip-serve-logs"))
        airflow.wait_for(len(DAYS))

        model = pmta_spark.open_results(output / "models", f"model-{DAYS[0]}").location(
            "model.json"
        )
        assert len(list(output.glob("models/runs/*"))) == 1
        assert airflow.catalog_credit() == pytest.approx(
            whole_run(spark, tmp_path, campaign[0], model)
        )
        latest = pmta_spark.open_results(output)
        assert (latest.run_id, "report.html" in latest.contents) == (f"day-{DAYS[-1]}", True)
        # The lookback, the day restated, the day itself, and margins for other time zones.
        assert latest.stages["sessionize"].inputs["exposures"]["files"] == 7 + 1 + 1 + 3

        # A conversion arrives late, and a model is fitted that knows the backfill's future.
        late = (
            pd.read_parquet(campaign[1])
            .head(1)
            .assign(conversion_id="late", timestamp=pd.Timestamp(f"{DAYS[1]} 12:00Z"))
        )
        spark.createDataFrame(late).write.mode("append").parquet(inputs["conversions"])
        pmta_spark.run(
            spark,
            *campaign,
            output=output / "models",
            settings=SETTINGS | {"as_of": "2025-06-23"},
            stages=["sessionize", "fit"],
        )
        airflow.call(
            *("backfill", "create", "--dag-id", "pmta_daily", "--reprocess-behavior", "completed"),
            *("--from-date", DAYS[1], "--to-date", DAYS[1]),
        )
        airflow.wait_for(1, "run_type = 'backfill'")

    restated = airflow.catalog_credit()
    assert restated == pytest.approx(whole_run(spark, tmp_path, campaign[0], model))
    assert pmta_spark.open_results(output, f"day-{DAYS[1]}").stages["fit"].inputs["model"][
        "location"
    ] == str(model)
    assert pmta_spark.open_results(output).run_id == latest.run_id
