"""From the input tables to `paths`."""

from pmta_spark.lake.manifest import Attempt
from pmta_spark.lake.reading import bad_files_explained
from pmta_spark.stages.accounting import account
from pmta_spark.stages.context import Context, Stage
from pmta_spark.stages.log import read_log

# Times hardly repeat, and rows are in no order that statistics could prune. Both cost a quarter.
_PATHS_WRITER = {
    "parquet.column.statistics.enabled": "false",
    "parquet.size.statistics.enabled": "false",
    **{
        f"parquet.enable.dictionary#{c}": "false"
        for c in ("timestamp", "at_risk_hours", "gap_hours")
    },
}


def _work(context: Context, attempt: Attempt) -> None:
    with bad_files_explained():
        with attempt.step("profile"):
            log = read_log(context)
        account(context, attempt, log.inputs)
        attempt.manifest.as_of = log.timeline.as_of.isoformat()
        attempt.manifest.details["timeline"] = log.timeline.to_json()
        attempt.write_table("paths", log.paths(), **_PATHS_WRITER)


SESSIONIZE = Stage(
    "sessionize",
    _work,
    parents=(),
    depends_on=(
        *(
            "exposures",
            "views",
            "clicks",
            "conversions",
            "timezone",
            "tick",
            "as_of",
            "observed_from",
        ),
        *("lookback_days", "max_touches", "max_events_per_day", "features.context"),
    ),
)
