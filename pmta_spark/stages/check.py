"""A quick look at the inputs: what a run would make of them, and what is likely to be wrong."""

from collections.abc import Iterator
from contextlib import ExitStack
from datetime import datetime
from zoneinfo import ZoneInfo

from pyspark.sql import SparkSession
from pyspark.sql import functions as F

from pmta_spark.errors import PmtaError
from pmta_spark.lake.reading import bad_files_explained
from pmta_spark.models.registry import model_named
from pmta_spark.paths.columns import RawTable
from pmta_spark.paths.problems import AFTER_AS_OF
from pmta_spark.session import borrowed
from pmta_spark.settings import Settings
from pmta_spark.stages.accounting import summary, too_many_rejected
from pmta_spark.stages.context import Workspace
from pmta_spark.stages.given_model import adopt_model
from pmta_spark.stages.intake import is_given
from pmta_spark.stages.log import Log, open_tables, read_log, require_recent_rows
from pmta_spark.stages.spend import costs_of, read_spend

_LISTED = 5
_EXPIRED_SHARE_OF_NOTE = 0.05


def check_inputs(spark: SparkSession, settings: Settings) -> Iterator[str]:
    """Lines to show, each as soon as it is known. Refuses the rows that a run would."""
    settings, _ = adopt_model(settings, "attribution", model_named)
    with borrowed(spark, settings.timezone), ExitStack() as cleanup, bad_files_explained():
        workspace = Workspace(spark, settings, {}, cleanup)
        tables = open_tables(workspace)
        for table in tables:
            yield from _columns(table)
        log = read_log(workspace, tables)
        yield "Rows"
        for intake in log.inputs:
            yield f"  {summary(intake)}"
        for intake in log.inputs:
            if complaint := too_many_rejected(intake, settings.max_rejected_share):
                raise PmtaError(complaint)
        if is_given(workspace, "spend"):
            given = read_spend(workspace)
            dates = " from {} to {}".format(*given.spend.days) if given.spend.days else ", undated"
            yield f"  spend: {given.reconciliation['used']:,} rows used{dates}"
        elif costs_of(workspace, [i.table for i in log.exposures], log.timeline.as_of) is not None:
            yield "  spend: from the cost column"
        yield from _time(log)
        require_recent_rows(log)
        workspace.size_shuffles(log.used)
        yield from _users_and_channels(log)
        yield from _conversions(log)


def _columns(table: RawTable) -> Iterator[str]:
    yield f"{table.name.capitalize()}. {table.listing}"
    own = ("value", "conversion_id") if table.name == "conversions" else ("channel", "kind")
    for standard in ("user_id", "timestamp", *own):
        found = table.origin(standard) or "not found"
        if table.origin(standard) is None and (guess := table.suggest(standard)):
            found += f"; try --set '{table.name}.columns.{standard}={guess}'"
        yield f"  {standard}: {found}"


def _time(log: Log) -> Iterator[str]:
    timeline = log.timeline

    def local(moment: datetime) -> str:
        return f"{moment.astimezone(ZoneInfo(timeline.clock.zone)):%Y-%m-%d %H:%M:%S}"

    yield f"Time, in {timeline.clock.zone}"
    spans = {i.table.name: i.profile.days for i in log.inputs if i.profile.days}
    for name, days in spans.items():
        yield f"  {name}: {local(days[0].first)} to {local(days[-1].last)}"
    yield f"  tick: {timeline.clock.tick}; as_of: {local(timeline.as_of)}"
    if timeline.observed_from:
        yield f"  Different dates: conversions start late, at {local(timeline.observed_from)}."
    if log.workspace.settings.as_of is None and any(
        AFTER_AS_OF in i.problems for i in log.exposures
    ):
        yield "  Different dates: conversions stop early, so exposures after as_of are left out."
    converted = spans.pop("conversions", None)
    if converted and (min(days[0].first for days in spans.values()) - converted[0].first).days > 0:
        yield "  Different dates: conversions start before exposures, so early ones have no touch."
    if converted and (converted[-1].last - max(days[-1].last for days in spans.values())).days > 0:
        yield "  Different dates: conversions go on after exposures, as if the ads had stopped."


def _users_and_channels(log: Log) -> Iterator[str]:
    users = log.workspace.cache(log.touches.groupBy("user_id").count())
    heaviest = users.orderBy(F.desc("count"), "user_id").limit(_LISTED).collect()
    yield f"Users: {users.count():,}"
    # Enough of an id to recognise a placeholder, but not a person.
    yield "  heaviest: " + ", ".join(f"{user[:2]}*** ({rows:,} touches)" for user, rows in heaviest)
    if log.heavy_users:
        yield f"  set aside as over max_events_per_day: {len(log.heavy_users):,}"
    channels = log.workspace.cache(log.touches.groupBy("channel").count())
    largest = channels.orderBy(F.desc("count"), "channel").limit(_LISTED).collect()
    yield f"Channels: {channels.count():,}"
    yield "  largest: " + ", ".join(f"{channel} ({rows:,} touches)" for channel, rows in largest)


def _conversions(log: Log) -> Iterator[str]:
    of_buyers = log.touches.join(log.conversions.rows, "user_id", "left_semi")
    paths = log.paths(of_buyers).where(F.col("converted") & ~F.col("is_conversion"))
    touched = paths.groupBy("user_id", "path").agg(F.max("at_risk_at_end").alias("at_risk"))
    counts = dict(map(tuple, touched.groupBy("at_risk").count().collect()))
    total, live, expired = log.conversions.profile.used, counts.get(True, 0), counts.get(False, 0)
    yield f"Conversions: {total:,}"
    yield f"  with a touch in the lookback: {live:,}"
    yield f"  with only expired touches: {expired:,}"
    yield f"  with no touch: {total - live - expired:,}"
    if expired > _EXPIRED_SHARE_OF_NOTE * total:
        yield f"  lookback_days ({log.timeline.lookback_days:g}) may be too short."
    if total and not live + expired:
        yield "  Check that both tables use the same user ids."
