"""The attribution job's inputs, read and checked together, and the stretch of time they cover."""

from dataclasses import dataclass, replace
from datetime import timedelta
from functools import partial

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from pmta_spark.cluster import stacked
from pmta_spark.errors import PmtaError
from pmta_spark.names import CONTEXT_COLUMNS
from pmta_spark.paths import cleaning, limits, problems
from pmta_spark.paths.checking import check_touches, marked
from pmta_spark.paths.columns import RawTable
from pmta_spark.paths.sessionize import sessionize
from pmta_spark.paths.timeline import Timeline, instant
from pmta_spark.stages.accounting import nothing_usable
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

KIND_OF_TABLE = {"exposures": "view", "views": "view", "clicks": "click"}


@dataclass(frozen=True)
class Log:
    workspace: Workspace
    exposures: list[Intake]
    conversions: Intake
    heavy_users: set[str]
    known_timeline: Timeline | None = None
    searches: DataFrame | None = None
    """Search clicks, where they are to be fitted as conversions."""

    @property
    def inputs(self) -> list[Intake]:
        return [*self.exposures, self.conversions]

    @property
    def touches(self) -> DataFrame:
        return stacked(intake.rows for intake in self.exposures)

    @property
    def timeline(self) -> Timeline:
        """Asked for only after the rows are accounted for, since their problems explain more."""
        if self.known_timeline is None or not any(i.profile.used for i in self.exposures):
            raise nothing_usable("exposures", self.exposures)
        return self.known_timeline

    @property
    def used(self) -> int:
        return sum(intake.profile.used for intake in self.inputs)

    def paths(
        self,
        touches: DataFrame | None = None,
        more_conversions: DataFrame | None = None,
        part: tuple[int, int] = (0, 1),
    ) -> DataFrame:
        """`part` is the number of a slice of the users, and how many slices there are."""
        number, slices = part
        touches, conversions = self.touches if touches is None else touches, self.conversions.rows
        if more_conversions is not None:
            conversions = conversions.unionByName(more_conversions)
        if slices > 1:
            is_in_slice = F.pmod(F.xxhash64("user_id", F.lit("slice")), slices) == number
            touches, conversions = touches.where(is_in_slice), conversions.where(is_in_slice)
        partitions = self.workspace.size_shuffles(self.used // slices)
        context = self.workspace.settings.features.context
        return sessionize(touches, conversions, self.timeline, partitions, context)


def open_tables(workspace: Workspace) -> list[RawTable]:
    """The exposure tables that were given, and then the conversions."""
    needs = ["user_id", "timestamp", "channel", "value", "conversion_id"]
    names = [name for name in KIND_OF_TABLE if is_given(workspace, name)] or ["exposures"]
    return [open_table(workspace, name, needs) for name in [*names, "conversions"]]


def read_log(workspace: Workspace, tables: list[RawTable] | None = None) -> Log:
    settings = workspace.settings
    *raw_exposures, raw_conversions = tables or open_tables(workspace)
    has_kind = any(table.name != "exposures" or table.origin("kind") for table in raw_exposures)
    logged = (name for name in settings.touch_columns if name not in CONTEXT_COLUMNS)
    described_by = describing_columns(raw_exposures[0].name, logged, has_kind)
    as_of, limit = settings.moment(settings.as_of), settings.max_events_per_day

    def check(table: RawTable) -> DataFrame:
        defaults = {"kind": KIND_OF_TABLE[table.name]}
        rows = check_touches(table, ["user_id"], described_by, defaults, as_of)
        start = settings.exposures_from
        return (
            marked(rows, F.col("timestamp") < instant(start), problems.TOO_OLD) if start else rows
        )

    checked = [check(table) for table in raw_exposures]  # A wrong column is found before any pass.
    workspace.size_shuffles(0)
    limits.require_few_levels(checked[0], "user_id", described_by, settings.features.numeric)
    conversions = take_in_conversions(workspace, raw_conversions, "user_id", as_of, limit)
    exposures = [take_in(table, check, settings.timezone, limit) for table in raw_exposures]
    bots = heavy_users([*exposures, conversions], settings)
    exposures = [intake.without_users(bots, settings.timezone) for intake in exposures]
    found = Log(workspace, exposures, conversions.with_users_unnamed(bots), bots)
    return _cleaned(_with_search_apart(_with_timeline(found)))


def require_recent_rows(found: Log) -> None:
    limit, as_of = found.workspace.settings.max_silence_hours, found.timeline.as_of
    last = max(intake.profile.days[-1].last for intake in found.exposures if intake.profile.days)
    if limit and as_of - found.timeline.clock.end_of_tick(last) >= timedelta(hours=limit):
        raise PmtaError(
            f"The exposures end at {last:%Y-%m-%d %H:%M} UTC, {limit:g} h or more before as_of. "
            "Wait for the rest to land or, if the ads have stopped, raise max_silence_hours."
        )


def _with_timeline(found: Log) -> Log:
    settings = found.workspace.settings
    if not any(intake.profile.used for intake in found.exposures):
        return found
    timeline = timeline_of(found.exposures, found.conversions, settings, settings.lookback_days)
    if (since := settings.moment(settings.since)) and settings.model is None:
        # Earlier conversions may have lost their touches, so a fit must not learn from them.
        start = max(filter(None, (timeline.observed_from, timeline.clock.floor(since))))
        timeline = replace(timeline, observed_from=start)
    *exposures, conversions = (i.before(timeline.as_of, settings.timezone) for i in found.inputs)
    return replace(found, exposures=exposures, conversions=conversions, known_timeline=timeline)


def _with_search_apart(found: Log) -> Log:
    settings = found.workspace.settings
    if settings.channels.search_ads == "include":
        return found
    is_search = cleaning.is_search(settings.channels.search)
    searches = None
    if settings.channels.search_ads == "conversions":
        searches = cleaning.as_conversions(found.touches.where(is_search))
    exposures = [
        i.without(is_search, problems.SEARCH_AD, settings.timezone) for i in found.exposures
    ]
    return replace(found, exposures=exposures, searches=searches)


def _cleaned(found: Log) -> Log:
    settings = found.workspace.settings
    rules, zone, inputs = settings.cleaning, settings.timezone, found.inputs
    if rules.min_touches > 1:
        heavier = partial(
            cleaning.without_light_users, touches=found.touches, min_touches=rules.min_touches
        )
        inputs = [intake.recounted(heavier(intake.current), zone) for intake in inputs]
    *exposures, conversions = inputs
    if rules.reconversion_days:
        spaced = cleaning.without_reconversions(conversions.current, rules.reconversion_days)
        conversions = conversions.recounted(spaced, zone)
    return replace(found, exposures=exposures, conversions=conversions)
