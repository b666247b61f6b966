"""Refit weekly; predict, attribute and report daily. `docs/deployment.md` lists the variables.

Airflow's Spark provider brings a pyspark of its own, so this file must not import `pmta_spark`.
"""

import os
from datetime import date, timedelta
from typing import Any
from zoneinfo import ZoneInfo

import pendulum
from airflow.providers.apache.spark.operators.spark_submit import SparkSubmitOperator
from airflow.sdk import DAG, BaseHook, Param, chain, task
from airflow.timetables.interval import CronDataIntervalTimetable

JOBS = os.environ["PMTA_JOBS"]
CONFIG = os.environ["PMTA_CONFIG"]
OUTPUT = os.environ["PMTA_OUTPUT"]
SPARK_PROFILE = os.environ.get("PMTA_SPARK_PROFILE")
CATALOG = os.environ.get("PMTA_CATALOG")
ZONE = os.environ["PMTA_TIMEZONE"]
TRAINING_DAYS = int(os.environ.get("PMTA_TRAINING_DAYS", "60"))
RESTATED_DAYS = int(os.environ.get("PMTA_RESTATED_DAYS", "3"))
MAX_SILENCE_HOURS = os.environ.get("PMTA_MAX_SILENCE_HOURS", "24")
FIRST_DAY = pendulum.from_format(os.environ["PMTA_FIRST_DAY"], "YYYY-MM-DD", tz=ZONE)
LAST_DAY = os.environ.get("PMTA_LAST_DAY")

# Apart, so that a fit tried out in OUTPUT does not become the next day's model.
MODELS = f"{OUTPUT.rstrip('/')}/models"
CONNECTION = "spark_default"
DAYS_BETWEEN_FITS = 7
HOLD = "--set=hold=true"


def day(run: Any, back: int = 0) -> str:
    """The date whose midnight ends a run's data interval, or one some days before."""
    end = run.data_interval_end or run.run_after  # A run triggered by hand may have no interval.
    return (end.astimezone(ZoneInfo(ZONE)).date() - timedelta(back)).isoformat()


def stage(run: str, name: str, *flags: str, **options: Any) -> SparkSubmitOperator:
    """Later stages find the settings in their run, so only the first needs the dates."""
    where = (
        f"--output={MODELS if run == 'model' else OUTPUT}",
        f"--run-id={run}-{{{{ day(dag_run, 1) }}}}",
    )
    return SparkSubmitOperator(
        task_id=f"{run}_{name}",
        name=f"pmta {run} {name}",
        conn_id=CONNECTION,
        properties_file=SPARK_PROFILE,
        application=f"{JOBS}/{name}.py",
        application_args=[f"--config={CONFIG}", f"--set=timezone={ZONE}", *where, *flags],
        **options,
    )


def window(days: int) -> list[str]:
    dates = "--as-of={{ day(dag_run) }}", f"--since={{{{ day(dag_run, {days}) }}}}"
    return [*dates, f"--set=max_silence_hours={MAX_SILENCE_HOURS}"]


# Skipping only the next task, and through it the fit, lets the daily tasks go on.
@task.short_circuit(ignore_downstream_trigger_rules=False)
def refit_is_due(dag_run: Any = None, params: Any = None) -> bool:
    BaseHook.get_connection(CONNECTION)  # Without it, the operator would quietly submit to YARN.
    days = (date.fromisoformat(day(dag_run, 1)) - FIRST_DAY.date()).days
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
    user_defined_macros={"day": day},
    params={"refit": Param(False, type="boolean", description="Fit a model although none is due.")},
    default_args={"retries": 6, "retry_delay": timedelta(minutes=30)},
):
    chain(
        refit_is_due(),
        stage("model", "sessionize", *window(TRAINING_DAYS), HOLD),
        stage("model", "fit"),
        stage(
            "day",
            "sessionize",
            *window(1 + RESTATED_DAYS),
            f"--model={MODELS}",
            HOLD,
            trigger_rule="none_failed",
        ),
        stage("day", "predict", HOLD),
        stage("day", "attribute", HOLD),
        stage("day", "report", HOLD),
        stage("day", "publish", *[f"--catalog={CATALOG}"] * bool(CATALOG)),
    )
