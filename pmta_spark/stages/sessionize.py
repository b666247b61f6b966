"""From the input tables to `paths`."""

from datetime import datetime, timezone

from pyspark.sql import DataFrame

from pmta_spark.cluster import FREED_SHUFFLES, configured, slices_that_fit
from pmta_spark.errors import PmtaError
from pmta_spark.lake.manifest import Attempt
from pmta_spark.lake.partitions import EXPOSURE_TABLES
from pmta_spark.lake.reading import bad_files_explained
from pmta_spark.paths.clock import Clock
from pmta_spark.paths.path_table import TOTALS, check_path_table
from pmta_spark.paths.table import Paths
from pmta_spark.paths.timeline import Timeline, instant
from pmta_spark.stages.accounting import account
from pmta_spark.stages.context import Context, Stage
from pmta_spark.stages.intake import is_given, open_table, take_in
from pmta_spark.stages.log import Log, read_log, require_recent_rows
from pmta_spark.stages.spend import costs_of

_SPLITS_PER_CORE = 8
_PATHS_WRITER = {
    # One row group a partition, so that no reader is handed half of a user.
    "parquet.block.size": str(2**31 - 1),
    "maxRecordsPerFile": "0",
    # Statistics could prune nothing here, and times hardly repeat. The two cost a quarter.
    "parquet.column.statistics.enabled": "false",
    "parquet.size.statistics.enabled": "false",
    **{
        f"parquet.enable.dictionary#{c}": "false"
        for c in ("timestamp", "at_risk_hours", "gap_hours")
    },
}


def write_paths(attempt: Attempt, log: Log, suffix: str = "") -> tuple[Paths, Paths]:
    """The paths to score and the paths to fit on, as stored. They are usually the same."""

    spark = log.workspace.spark
    slices = log.workspace.settings.slices or max(slices_that_fit(spark, log.used), 1)

    def write(name: str, more: DataFrame | None = None) -> Paths:
        first, *rest = [log.paths(None, more, (number, slices)) for number in range(slices)]
        with configured(spark, FREED_SHUFFLES):
            stored = attempt.write_table(
                name + suffix, first, more_rows=rest, options=_PATHS_WRITER
            )
        return Paths(stored, log.timeline, attempt.manifest.tables[name + suffix])

    paths = write("paths")
    return paths, paths if log.searches is None else write("fitting_paths", log.searches)


def _work(context: Context, attempt: Attempt) -> None:
    # With a few large splits, cores idle while the last one is read.
    small_splits = {"spark.sql.files.minPartitionNum": str(_SPLITS_PER_CORE * context.cores)}
    with bad_files_explained(), configured(context.spark, small_splits):
        read = _read_path_table if is_given(context, "path_table") else _read_events
        timeline = read(context, attempt)
    attempt.manifest.as_of = timeline.as_of.isoformat()
    attempt.manifest.details["timeline"] = timeline.to_json()


def _read_events(context: Context, attempt: Attempt) -> Timeline:
    with attempt.step("profile"):
        log = read_log(context)
    account(context, attempt, log.inputs)
    require_recent_rows(log)
    tables = [intake.table for intake in log.exposures]
    costs = None if is_given(context, "spend") else costs_of(context, tables, log.timeline.as_of)
    write_paths(attempt, log)
    _require_all_rows(attempt, log.used)
    days = [day for intake in log.exposures for day in intake.profile.days]
    touched = min(d.first for d in days), log.timeline.clock.end_of_tick(max(d.last for d in days))
    attempt.manifest.details["touched"] = [moment.isoformat() for moment in touched]
    first = min(intake.profile.days[0].first for intake in log.inputs if intake.profile.days)
    attempt.manifest.details["first_event"] = first.isoformat()
    if costs is not None:
        attempt.write_table("costs", costs)
    return log.timeline


def _require_all_rows(attempt: Attempt, expected: int) -> None:
    if (stored := attempt.manifest.tables["paths"]) != expected:
        raise PmtaError(
            f"{expected:,} rows were checked, but {stored:,} were stored. Either an input changed "
            "during the run, or the workers do not share the output's disk: give it as a URI."
        )


def _read_path_table(context: Context, attempt: Attempt) -> Timeline:
    """It has no times, so it is as of now unless the settings say otherwise."""
    settings = context.settings
    clock = Clock("second", settings.timezone)
    as_of = clock.floor(settings.moment(settings.as_of) or datetime.now(timezone.utc))
    context.size_shuffles(0)
    table = open_table(context, "path_table", ["path", *TOTALS, *TOTALS.values()])
    intake = take_in(table, lambda raw: check_path_table(raw, instant(as_of)), settings.timezone)
    account(context, attempt, [intake])
    attempt.write_table("path_table", intake.rows.drop("timestamp"))
    return Timeline(clock, as_of, None, settings.lookback_days, settings.max_touches)


_LOGS = (*EXPOSURE_TABLES, "conversions", "path_table")
SESSIONIZE = Stage(
    "sessionize",
    _work,
    parents=(),
    depends_on=(
        *_LOGS,
        *("timezone", "tick", "as_of", "observed_from", "since", "lookback_days", "max_touches"),
        *("max_events_per_day", "features.context", "cleaning"),
        *("channels.search", "channels.search_ads"),
    ),
    shaped_by=(
        "features",
        "roll_up",
        "max_rejected_share",
        "max_silence_hours",
        "spend.path",
        "model",
    ),
    reads=_LOGS,
)
