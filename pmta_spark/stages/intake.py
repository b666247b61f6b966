"""Read inputs, check their rows and count what becomes of each. Both jobs start here."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from pmta_spark.errors import PmtaError
from pmta_spark.lake.partitions import Partitions
from pmta_spark.lake.reading import from_frame, read_input
from pmta_spark.paths import coverage, limits, problems
from pmta_spark.paths.checking import check_conversions, marked, usable
from pmta_spark.paths.clock import Clock, coarsest
from pmta_spark.paths.columns import RawTable
from pmta_spark.paths.conversion_ids import require_order_ids, with_unique_ids
from pmta_spark.paths.profile import Profile, heavy_ids, is_among, profile
from pmta_spark.paths.settling import settled
from pmta_spark.paths.timeline import Timeline, instant
from pmta_spark.settings import Settings
from pmta_spark.stages.context import Workspace


@dataclass(frozen=True)
class Intake:
    table: RawTable
    checked: DataFrame
    """Every row that was read, as it was first checked."""
    current: DataFrame
    """The rows still in question, with their `problem`."""
    profile: Profile
    """Of `current`."""
    dropped: Counter[str] = field(default_factory=Counter)
    """The problems of rows that `current` leaves out."""
    notes: dict[str, Any] = field(default_factory=dict)

    @property
    def rows(self) -> DataFrame:
        return usable(self.current)

    @property
    def problems(self) -> Counter[str]:
        return self.dropped + self.profile.problems

    @property
    def read(self) -> int:
        return self.profile.used + self.problems.total()

    def without(self, condition: Column, problem: str, zone: str) -> "Intake":
        """Drop more rows, and count again."""
        return self.recounted(marked(self.current, condition, problem), zone)

    def recounted(self, current: DataFrame, zone: str) -> "Intake":
        return replace(self, current=current, profile=profile(current, zone))

    def relabelled(self, current: DataFrame) -> "Intake":
        """The same rows with the same problems, so there is nothing to count again."""
        return replace(self, current=current)

    def without_users(self, heavy: set[str], zone: str) -> "Intake":
        """Heavy users' touches are set aside."""
        is_heavy = is_among(heavy)
        return self.without(is_heavy, problems.HEAVY_USER, zone) if heavy else self

    def with_users_unnamed(self, heavy: set[str]) -> "Intake":
        """Heavy users' conversions count as having no user."""
        if not heavy:
            return self
        nameless = F.when(~is_among(heavy), F.col("user_id"))
        return self.relabelled(self.current.withColumn("user_id", nameless))

    def before(self, as_of: datetime, zone: str) -> "Intake":
        """`as_of` can fall before the last row: it starts a tick, and conversions may end early."""
        if not self.profile.days or self.profile.days[-1].last < as_of:
            return self
        return self.without(F.col("timestamp") >= instant(as_of), problems.AFTER_AS_OF, zone)

    def reconciliation(self) -> dict[str, Any]:
        """read = used + filtered + duplicate + set_aside + rejected."""
        totals = dict.fromkeys(problems.OUTCOMES, 0)
        for problem, rows in self.problems.items():
            totals[problems.outcome(problem)] += rows
        return {
            "read": self.read,
            "used": self.profile.used,
            **{outcome.replace(" ", "_"): rows for outcome, rows in totals.items()},
            "reasons": dict(self.problems.most_common()),
            **self.notes,
        }


def is_given(workspace: Workspace, name: str) -> bool:
    return name in workspace.frames or getattr(workspace.settings, name).path is not None


def open_table(workspace: Workspace, name: str, needs: Collection[str]) -> RawTable:
    source, dates = getattr(workspace.settings, name), Partitions.needed(name, workspace.settings)
    if name in workspace.frames:
        return from_frame(name, source, workspace.frames[name], dates)
    return read_input(workspace.spark, name, source, needs, dates)


def take_in(
    table: RawTable,
    check: Callable[[RawTable], DataFrame],
    zone: str,
    daily_limit: int | None = None,
) -> Intake:
    """One pass, unless the rows turn out to have a spelling that must first be settled."""
    while True:
        checked = check(table)
        summary = profile(checked, zone, daily_limit)
        table, as_checked = settled(table, summary.problems), table
        if table is as_checked:
            return Intake(table, checked, checked, summary)


def take_in_conversions(
    workspace: Workspace, table: RawTable, key: str, as_of: datetime | None, daily_limit: int | None
) -> Intake:
    """Conversions with an id each, a value each, and no repeats."""
    zone = workspace.settings.timezone
    first = take_in(table, lambda raw: check_conversions(raw, key, as_of), zone)
    unique = workspace.cache(with_unique_ids(first.rows, key))
    missing, currencies = unique.agg(
        F.count(F.when(F.col("value").isNull() & F.col("problem").isNull(), 1)),
        F.sort_array(F.collect_set("currency")),
    ).collect()[0]
    if len(currencies) > 1:
        raise PmtaError(
            f"The conversions' values are in different currencies: {', '.join(currencies[:5])}. "
            "Convert them to one with an expression in conversions.columns.value."
        )
    current = unique.drop("currency").fillna({"value": 0.0})
    summary = profile(current, zone, daily_limit)
    if summary.problems[problems.REPEATED_ID]:
        require_order_ids(unique, key)
    notes = {"without_value": missing}
    return Intake(first.table, first.checked, current, summary, first.problems, notes)


def heavy_users(intakes: Iterable[Intake], settings: Settings) -> set[str]:
    zone, limit = settings.timezone, settings.max_events_per_day
    return {
        user
        for intake in intakes
        for user in heavy_ids(intake.rows, zone, limit, intake.profile.suspects)
    }


def describing_columns(table: str, wanted: Iterable[str], has_kind: bool) -> list[str]:
    """The columns to keep of a touch, besides its ids and its time."""
    named = [name for name in wanted if name not in ("channel", "kind")]
    limits.require_free_names(table, named)
    return ["channel", *["kind"] * has_kind, *named]


def timeline_of(
    touches: Sequence[Intake], conversions: Intake | None, settings: Settings, lookback_days: float
) -> Timeline:
    """From the settings, and where they are silent from the data."""
    touched = [day for intake in touches for day in intake.profile.days]
    converted = conversions.profile.days if conversions else []
    ticks = (intake.profile.tick for intake in (*touches, conversions) if intake)
    clock = Clock(settings.tick or coarsest(*ticks), settings.timezone)
    start, end = settings.moment(settings.observed_from), settings.moment(settings.as_of)
    return Timeline(
        clock,
        clock.floor(end) if end else coverage.complete_until(touched, converted, clock),
        clock.floor(start) if start else coverage.observed_from(touched, converted, clock),
        lookback_days,
        settings.max_touches,
    )
