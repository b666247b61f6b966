"""The attribution job's inputs, read and checked together, and the stretch of time they cover."""

from dataclasses import dataclass, replace
from functools import partial, reduce

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from pmta_spark.errors import PmtaError
from pmta_spark.names import MAX_LEVELS
from pmta_spark.paths import cleaning, coverage, limits, problems
from pmta_spark.paths.checking import check_touches
from pmta_spark.paths.clock import Clock, coarsest
from pmta_spark.paths.columns import RawTable
from pmta_spark.paths.profile import heavy_ids, is_among
from pmta_spark.paths.sessionize import CONTEXT_COLUMNS, sessionize
from pmta_spark.paths.timeline import Timeline
from pmta_spark.stages.context import Workspace
from pmta_spark.stages.intake import Intake, is_given, open_table, take_in, take_in_conversions

_KIND_OF_TABLE = {"exposures": "view", "views": "view", "clicks": "click"}


@dataclass(frozen=True)
class Log:
    workspace: Workspace
    exposures: list[Intake]
    conversions: Intake
    heavy_users: frozenset[str] = frozenset()
    known_timeline: Timeline | None = None
    searches: DataFrame | None = None
    """Search clicks, where they are to be fitted as conversions."""

    @property
    def inputs(self) -> list[Intake]:
        return [*self.exposures, self.conversions]

    @property
    def touches(self) -> DataFrame:
        return reduce(lambda a, b: a.unionByName(b), (intake.rows for intake in self.exposures))

    @property
    def timeline(self) -> Timeline:
        """Asked for only after the rows are accounted for, since their problems explain more."""
        if self.known_timeline is None or not any(i.profile.used for i in self.exposures):
            counts = [f"{n:,} {why}" for i in self.exposures for why, n in i.problems.items()]
            raise PmtaError(
                f"The exposures have no usable row: {'; '.join(counts) or 'none at all'}."
            )
        return self.known_timeline

    def paths(
        self, touches: DataFrame | None = None, more_conversions: DataFrame | None = None
    ) -> DataFrame:
        partitions = self.workspace.size_shuffles(sum(i.profile.used for i in self.inputs))
        conversions = self.conversions.rows
        if more_conversions is not None:
            conversions = conversions.unionByName(more_conversions)
        return sessionize(
            self.touches if touches is None else touches,
            conversions,
            self.timeline,
            partitions,
            self.workspace.settings.features.context,
        )


def open_tables(workspace: Workspace) -> list[RawTable]:
    """The exposure tables that were given, and then the conversions."""
    needs = ["user_id", "timestamp", "channel", "value", "conversion_id"]
    names = [name for name in _KIND_OF_TABLE if is_given(workspace, name)] or ["exposures"]
    return [open_table(workspace, name, needs) for name in [*names, "conversions"]]


def read_log(workspace: Workspace, tables: list[RawTable] | None = None) -> Log:
    settings = workspace.settings
    *raw_exposures, raw_conversions = tables or open_tables(workspace)
    named = [
        name for name in settings.touch_columns if name not in ("channel", "kind", *CONTEXT_COLUMNS)
    ]
    limits.require_free_names(raw_exposures[0].name, named)
    has_kind = any(table.name != "exposures" or table.origin("kind") for table in raw_exposures)
    described_by = ["channel", *["kind"] * has_kind, *named]
    as_of, heavy = settings.moment(settings.as_of), ("user_id", settings.max_events_per_day)

    def check(table: RawTable) -> DataFrame:
        defaults = {"kind": _KIND_OF_TABLE[table.name]}
        return check_touches(table, ["user_id"], described_by, defaults, as_of)

    for table in raw_exposures:
        check(table)  # A wrong column is reported before any pass over the data.
    workspace.size_shuffles(0)
    conversions = take_in_conversions(workspace, raw_conversions, "user_id", as_of, heavy)
    exposures = [take_in(table, check, settings.timezone, heavy) for table in raw_exposures]
    found = _without_heavy_users(Log(workspace, exposures, conversions))
    if named or sum(intake.profile.used for intake in exposures) > MAX_LEVELS:
        limits.require_few_levels(found.touches, "user_id", described_by, settings.features.numeric)
    return _cleaned(_with_search_apart(_with_timeline(found)))


def _without_heavy_users(found: Log) -> Log:
    """Their touches are set aside, and their conversions count as having no user."""
    settings = found.workspace.settings
    zone, limit = settings.timezone, settings.max_events_per_day
    confirm = partial(heavy_ids, zone=zone, key="user_id", limit=limit)
    heavy = {user for i in found.inputs for user in confirm(i.rows, suspects=i.profile.suspects)}
    if not heavy:
        return found
    is_heavy = is_among("user_id", heavy)
    nameless = found.conversions.current.withColumn("user_id", F.when(~is_heavy, F.col("user_id")))
    return Log(
        found.workspace,
        [intake.without(is_heavy, problems.HEAVY_USER, zone) for intake in found.exposures],
        replace(found.conversions, current=nameless),
        frozenset(heavy),
    )


def _with_timeline(found: Log) -> Log:
    settings = found.workspace.settings
    touched = [day for intake in found.exposures for day in intake.profile.days]
    if not touched:
        return found
    converted = found.conversions.profile.days
    tick = settings.tick or coarsest(*(intake.profile.tick for intake in found.inputs))
    clock = Clock(tick, settings.timezone)
    start, end = settings.moment(settings.observed_from), settings.moment(settings.as_of)
    timeline = Timeline(
        clock,
        clock.floor(end) if end else coverage.complete_until(touched, converted, clock),
        clock.floor(start) if start else coverage.observed_from(touched, converted, clock),
        settings.lookback_days,
        settings.max_touches,
    )
    *exposures, conversions = (intake.before(timeline.as_of, clock.zone) for intake in found.inputs)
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
