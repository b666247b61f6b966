"""Refit weekly; predict, attribute and report daily. `docs/deployment.md` lists the variables.

Airflow's Spark provider brings a pyspark of its own, so this file must not import `pmta_spark`.
"""

import os
from datetime import timedelta
from typing import Any

import pendulum
from airflow.providers.apache.spark.operators.spark_submit import SparkSubmitOperator
from airflow.sdk import DAG, BaseHook, Param, chain, task
from airflow.timetables.interval import CronDataIntervalTimetable

JOBS = os.environ["PMTA_JOBS"]
CONFIG = os.environ["PMTA_CONFIG"]
OUTPUT = os.environ["PMTA_OUTPUT"]
SPARK_PROFILE = os.environ.get("PMTA_SPARK_PROFILE")
CATALOG = os.environ.get("PMTA_CATALOG")
ZONE = os.environ.get("PMTA_TIMEZONE", "UTC")
TRAINING_DAYS = int(os.environ.get("PMTA_TRAINING_DAYS", "60"))
RESTATED_DAYS = int(os.environ.get("PMTA_RESTATED_DAYS", "3"))
FIRST_DAY = pendulum.from_format(os.environ["PMTA_FIRST_DAY"], "YYYY-MM-DD", tz=ZONE)
LAST_DAY = os.environ.get("PMTA_LAST_DAY")

CONNECTION = "spark_default"
DAYS_BETWEEN_FITS = 7
HOLD = "--set=hold=true"


def day(back: int = 0) -> str:
    """A template for the midnight that ends the data interval, or one some days before."""
    local_end = f"data_interval_end.in_timezone('{ZONE}')"
    return f"{{{{ {local_end}.subtract(days={back}).strftime('%Y-%m-%d') }}}}"


def stage(run: str, name: str, *flags: str, **options: Any) -> SparkSubmitOperator:
    """Later stages find the settings in their run, so only the first needs the dates."""
    return SparkSubmitOperator(
        task_id=f"{run}_{name}",
        name=f"pmta {run} {name}",
        conn_id=CONNECTION,
        properties_file=SPARK_PROFILE,
        application=f"{JOBS}/{name}.py",
        application_args=[
            f"--config={CONFIG}",
            f"--output={OUTPUT}",
            f"--run-id={run}-{day(1)}",
            *flags,
        ],
        **options,
    )


def window(days: int) -> list[str]:
    return [f"--as-of={day()}", f"--since={day(days)}", f"--set=timezone={ZONE}"]


# Skipping only the next task, and through it the fit, lets the daily tasks go on.
@task.short_circuit(ignore_downstream_trigger_rules=False)
def refit_is_due(data_interval_start: Any = None, params: Any = None) -> bool:
    BaseHook.get_connection(CONNECTION)  # Without it, the operator would quietly submit to YARN.
    days = (data_interval_start.in_timezone(ZONE).date() - FIRST_DAY.date()).days
    return params["refit"] or days % DAYS_BETWEEN_FITS == 0


with DAG(
    "pmta_daily",
    # `@daily` would give an empty data interval.
    schedule=CronDataIntervalTimetable("0 0 * * *", timezone=ZONE),
    start_date=FIRST_DAY,
    end_date=pendulum.from_format(LAST_DAY, "YYYY-MM-DD", tz=ZONE) if LAST_DAY else None,
    # In order and with none missed, so that each day finds the model that was due before it.
    catchup=True,
    max_active_runs=1,
    params={"refit": Param(False, type="boolean", description="Fit a model although none is due.")},
    default_args={"retries": 2, "retry_delay": timedelta(minutes=5)},
):
    chain(
        refit_is_due(),
        stage("model", "sessionize", *window(TRAINING_DAYS), HOLD),
        stage("model", "fit"),
        stage(
            "day",
            "sessionize",
            *window(1 + RESTATED_DAYS),
            f"--model={OUTPUT}",
            HOLD,
            trigger_rule="none_failed",
        ),
        stage("day", "predict", HOLD),
        stage("day", "attribute", HOLD),
        stage("day", "report", HOLD),
        stage("day", "publish", *[f"--catalog={CATALOG}"] * bool(CATALOG)),
    )
