"""The forecast job's inputs, read, checked and joined."""

from dataclasses import dataclass

from pyspark.sql import functions as F

from pmta_spark.errors import PmtaError
from pmta_spark.paths import clicks, limits, problems
from pmta_spark.paths.checking import check_touches, marked
from pmta_spark.paths.clicks import ClickLog
from pmta_spark.paths.columns import RawTable
from pmta_spark.paths.repeats import may_repeat
from pmta_spark.paths.timeline import instant
from pmta_spark.stages.context import Workspace
from pmta_spark.stages.intake import (
    Intake,
    describing_columns,
    heavy_users,
    is_given,
    open_table,
    take_in,
    take_in_conversions,
    timeline_of,
)

_NEEDS = ("click_id", "user_id", "timestamp", "channel")


@dataclass(frozen=True)
class ClickInputs:
    intakes: list[Intake]
    """The clicks', and then the conversions' if there are any."""
    log: ClickLog | None
    """None if no click is usable."""


def read_clicks(
    workspace: Workspace, needs_conversions: bool, defaults: dict[str, str]
) -> ClickInputs:
    settings, zone = workspace.settings, workspace.settings.timezone
    raw_clicks = open_table(workspace, "clicks", _NEEDS)
    has_conversions = needs_conversions or is_given(workspace, "conversions")
    raw_conversions = open_table(workspace, "conversions", _NEEDS) if has_conversions else None
    key = _key(raw_clicks, raw_conversions)
    has_kind = raw_clicks.origin("kind") is not None or "kind" in defaults
    described_by = describing_columns("clicks", settings.features.named, has_kind)
    as_of = settings.moment(settings.as_of)
    limit = settings.max_events_per_day if key == "user_id" else None

    workspace.size_shuffles(0)
    ids = list(dict.fromkeys([key, "click_id"]))
    seen = take_in(
        raw_clicks, lambda t: check_touches(t, ids, described_by, defaults, as_of), zone, limit
    )
    converted = None
    if raw_conversions is not None:
        converted = take_in_conversions(workspace, raw_conversions, key, as_of, limit)
    bots = heavy_users(filter(None, [seen, converted]), settings)
    seen, converted = (
        seen.without_users(bots, zone),
        converted and converted.with_users_unnamed(bots),
    )
    if not seen.profile.used:
        return ClickInputs([seen, *filter(None, [converted])], None)
    limits.require_few_levels(seen.rows, key, described_by, settings.features.numeric)

    workspace.size_shuffles(seen.profile.used)
    timeline = timeline_of([seen], converted, settings, settings.forecast.window_days)
    seen = _with_unique_ids(seen, described_by, zone).before(timeline.as_of, zone)
    if timeline.observed_from:  # Earlier clicks may have had conversions that nobody saw.
        seen = seen.without(
            F.col("timestamp") < instant(timeline.observed_from), problems.UNWATCHED, zone
        )
    if not seen.profile.used:
        return ClickInputs([seen], None)
    if converted is None:
        return ClickInputs([seen], ClickLog(seen.rows, None, timeline, described_by))
    converted = converted.before(timeline.as_of, zone)
    joined = workspace.cache(
        clicks.matched(converted.current, seen.rows, key, timeline, converted.profile.used)
    )
    converted = converted.recounted(joined, zone)
    return ClickInputs(
        [seen, converted],
        ClickLog(seen.rows, converted.rows, timeline, described_by, converted.profile.used),
    )


def _key(raw_clicks: RawTable, raw_conversions: RawTable | None) -> str:
    tables = [raw_clicks, *filter(None, [raw_conversions])]
    for key in ("click_id", "user_id"):
        if all(table.origin(key) for table in tables):
            return key
    lacking = next(table for table in tables if table.origin("click_id") is None)
    raise PmtaError(f"{lacking.lacks('click_id')} Or give both tables a user_id.")


def _with_unique_ids(seen: Intake, described_by: list[str], zone: str) -> Intake:
    if seen.table.origin("click_id") is None:
        has_twins = may_repeat(seen.rows, "user_id", "timestamp")
        return seen.relabelled(clicks.with_made_up_ids(seen.current, described_by, has_twins))
    if "user_id" in seen.current.columns:
        seen = seen.recounted(
            marked(seen.current, F.col("click_id").isNull(), problems.NO_ID), zone
        )
    if may_repeat(seen.rows, "click_id"):
        return seen.recounted(clicks.without_repeats(seen.current, described_by), zone)
    return seen
