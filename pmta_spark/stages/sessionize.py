"""From the input tables to `paths`."""

from pyspark.sql import DataFrame

from pmta_spark.errors import PmtaError
from pmta_spark.lake.manifest import Attempt
from pmta_spark.lake.reading import read_input
from pmta_spark.paths import coverage
from pmta_spark.paths.checking import check_conversions, check_exposures
from pmta_spark.paths.clock import Clock, coarsest
from pmta_spark.paths.conversion_ids import with_ids
from pmta_spark.paths.profile import profile
from pmta_spark.paths.sessionize import sessionize
from pmta_spark.paths.timeline import Timeline, instant
from pmta_spark.stages.context import Context, Stage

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
    settings = context.settings
    as_of = settings.moment(settings.as_of)
    raw = {
        name: context.frames.get(name) or read_input(context.spark, name, getattr(settings, name))
        for name in ("exposures", "conversions")
    }
    exposures = check_exposures(
        raw["exposures"], settings.exposures, settings.features.named, as_of
    )
    conversions = check_conversions(raw["conversions"], settings.conversions, as_of)
    with attempt.step("profile"):
        context.size_shuffles(0)
        profiles = profile(exposures, settings.timezone), profile(conversions, settings.timezone)
    if not profiles[0].used:
        raise PmtaError("The exposures have no usable row.")
    clock = Clock(settings.tick or coarsest(*(p.tick for p in profiles)), settings.timezone)
    timeline = Timeline(
        clock,
        clock.floor(as_of) if as_of else coverage.complete_until(*profiles, clock),
        settings.moment(settings.observed_from) or coverage.observed_from(*profiles, clock),
        settings.lookback_days,
        settings.max_touches,
    )

    def usable(rows: DataFrame) -> DataFrame:
        in_time = rows["timestamp"] < instant(timeline.as_of)
        return rows.where(rows["problem"].isNull() & in_time).drop("problem")

    partitions = context.size_shuffles(sum(p.used for p in profiles))
    paths = sessionize(
        usable(exposures),
        with_ids(usable(conversions)),
        timeline,
        partitions,
        settings.features.context,
    )
    attempt.write_table("paths", paths, **_PATHS_WRITER)
    attempt.manifest.as_of = timeline.as_of.isoformat()
    attempt.manifest.details["timeline"] = timeline.to_json()


SESSIONIZE = Stage(
    "sessionize",
    _work,
    parents=(),
    depends_on=(
        *("exposures", "conversions", "timezone", "tick", "as_of", "observed_from"),
        *("lookback_days", "max_touches", "features.context"),
    ),
)
