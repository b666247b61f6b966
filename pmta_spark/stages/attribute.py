"""The stage that shares out conversions, and sets them against spend."""

import logging
from dataclasses import dataclass
from datetime import datetime
from functools import reduce

import pandas as pd
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from pmta_spark.decisions import tables
from pmta_spark.decisions.period import Period
from pmta_spark.decisions.returns import respelled, returns, with_roll_up
from pmta_spark.decisions.spend import Spend, days_of
from pmta_spark.decisions.sums import Selection
from pmta_spark.decisions.survey import Survey, common_paths, same_tick_share
from pmta_spark.lake.manifest import Attempt
from pmta_spark.models.base import ChannelModel, PathModel
from pmta_spark.models.credit import channel_totals, roll_up, touch_credit
from pmta_spark.models.hazard_model import HazardModel
from pmta_spark.names import ENOUGH_CONVERSIONS, ORGANIC_LABELS
from pmta_spark.paths.table import Paths
from pmta_spark.stages.context import Context, Stage
from pmta_spark.stages.modelling import require_columns

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Crediting:
    """Every model's credit for the reported conversions."""

    context: Context
    of_touches: DataFrame | None

    def by_channel(self, period: Period) -> DataFrame:
        conversions = self.context.paths.conversions.where(period.holds("conversion_time"))
        parts = [
            channel_totals(conversions, m)
            for m in self.context.models
            if isinstance(m, ChannelModel)
        ]
        if self.of_touches is not None:
            parts.append(self.by_touch(period).select("model", "channel", "credit", "value"))
        return reduce(lambda left, right: left.union(right), parts)

    def by_touch(self, period: Period) -> DataFrame:
        """With a `date`. Credit that no touch earned keeps its label in every roll-up column."""
        assert self.of_touches is not None
        labels = {name: F.coalesce(name, "channel") for name in self.context.settings.roll_up}
        rows = self.of_touches.where(period.holds("conversion_time"))
        return rows.withColumns(labels | {"date": F.to_date("conversion_time")})

    @property
    def roll_ups(self) -> dict[str, tuple[str, ...]]:
        """The keys of each table of totals besides the channels'."""
        if self.of_touches is None:
            return {}
        keys: dict[str, tuple[str, ...]] = {name: (name,) for name in self.context.settings.roll_up}
        return (
            keys | {"date": ("date", "channel")} if isinstance(self.context.paths, Paths) else keys
        )


def _work(context: Context, attempt: Attempt) -> None:
    settings, paths = context.settings, context.paths
    require_columns(paths, settings.roll_up)
    reported = Period(
        settings.moment(settings.report_from or settings.since), settings.moment(settings.report_to)
    )
    conversions = paths.conversions.where(reported.holds("conversion_time"))
    of_touches = None
    if by_touch := [model for model in context.models if isinstance(model, PathModel)]:
        of_touches = attempt.write_table("touch_credit", touch_credit(conversions, paths, by_touch))
    crediting = _Crediting(context, of_touches)
    for name, keys in crediting.roll_ups.items():
        totals = roll_up(crediting.by_touch(reported), *keys)
        attempt.write_table(f"credit_by_{name}", _largest_first(totals, *keys))
    credit = _largest_first(
        roll_up(crediting.by_channel(reported), "channel"), "channel"
    ).toPandas()

    attempt.write_small_table("common_paths", common_paths(conversions))
    if isinstance(paths, Paths):
        attempt.manifest.details["same_tick_share"] = same_tick_share(conversions)
        attempt.manifest.details["dates"] = _dates(context, reported)
    matched, by_channel = _returns(crediting, attempt, reported, credit)

    model = next((m for m in context.models if isinstance(m, HazardModel) and m.deviations), None)
    totals_by_name = {"channel_credit": credit, "channel_returns": by_channel}
    if model is not None and isinstance(paths, Paths):
        with attempt.step("intervals and what-ifs"):
            totals_by_name |= _decide(
                context, model, paths, (reported, matched), credit, by_channel
            )
    for name, table in totals_by_name.items():
        if table is not None:
            is_by_model = name in ("channel_credit", "channel_returns")
            attempt.write_small_table(name, _marked(table, model) if is_by_model else table)


def _returns(
    crediting: _Crediting, attempt: Attempt, reported: Period, credit: pd.DataFrame
) -> tuple[Period, pd.DataFrame | None]:
    """Writes the roll-ups' returns. Gives the period that the spend matches, and the channels'."""
    context, zone = crediting.context, crediting.context.settings.timezone
    if (spend := _spend(context, attempt)) is None:
        return reported, None
    matched, rows = reported, spend.rows
    if isinstance(context.paths, Paths):
        if spend.days:
            watched = reported & Period(context.paths.timeline.observed_from)
            matched = spend.matched(watched, _touched(context), zone)
        rows = spend.within(matched & _logged(context), zone)
        attempt.manifest.details["matched_dates"] = _dates(context, matched)
    rows = respelled(rows, set(credit["channel"]))
    models = [model.name for model in context.models]
    by_channel: pd.DataFrame = _largest_first(
        returns(crediting.by_channel(matched), rows, models, "channel"), "channel"
    ).toPandas()

    touch_models = [model.name for model in context.models if isinstance(model, PathModel)]
    for name, keys in crediting.roll_ups.items():
        is_undated = name == "date" and spend.days is None
        keyed = None if is_undated else with_roll_up(rows, context.paths.touches, name)
        if keyed is not None:
            table = returns(crediting.by_touch(matched), keyed, touch_models, *keys)
            attempt.write_table(f"returns_by_{name}", _largest_first(table, *keys))
        elif not is_undated:
            log.info("attribute: no returns_by_%s, since the spend has no such column", name)

    total = spend.rows.agg(F.sum("spend")).collect()[0][0]
    used = float(by_channel["spend"].sum()) / len(models)
    outside = 0 if abs(total - used) < 1e-9 * abs(total) else total - used
    attempt.manifest.details["spend"] = {"total": total, "used": used, "on_other_dates": outside}
    if outside:
        log.info(
            "attribute: %s of the spend is on other dates than the conversions", f"{outside:,.2f}"
        )
    return matched, by_channel


def _spend(context: Context, attempt: Attempt) -> Spend | None:
    if context.given_spend is not None:
        attempt.manifest.details["inputs"] = {"spend": context.given_spend.reconciliation}
        return context.given_spend.spend
    if "costs" in context.done["sessionize"].tables:
        return Spend.of(context.table("sessionize", "costs"), "day")
    return None


def _decide(
    context: Context,
    model: HazardModel,
    paths: Paths,
    periods: tuple[Period, Period],
    credit: pd.DataFrame,
    by_channel: pd.DataFrame | None,
) -> dict[str, pd.DataFrame]:
    settings, (reported, matched) = context.settings, (Selection(period) for period in periods)
    conversions = context.done["sessionize"].details["inputs"]["conversions"]["used"]
    survey = Survey(
        model, paths, [reported, matched], Selection(touched=matched.converted), conversions
    )
    outlook = survey.outlook([] if by_channel is None else by_channel["channel"].unique())

    def beside(table: pd.DataFrame, more: pd.DataFrame) -> pd.DataFrame:
        return table.merge(more.assign(model=model.name), "left", ["model", "channel"])

    made = {
        "channel_credit": beside(credit, tables.credit_intervals(outlook, reported)),
        "still_to_arrive": tables.still_to_arrive(outlook),
        "what_if": tables.what_if(outlook, settings.returns.scales),
        "delay_fit": survey.delay_fit(),
    }
    if by_channel is not None:
        spend = by_channel[by_channel["model"] == model.name].set_index("channel")["spend"]
        made["channel_returns"] = beside(
            by_channel, tables.modelled_returns(outlook, matched, spend)
        )
        made["budget"], made["budget_gain"] = tables.budget(
            outlook, spend, model.features.timed_channels, settings.returns.max_move
        )
    return made


def _marked(table: pd.DataFrame, fitted: HazardModel | None) -> pd.DataFrame:
    """A fit can be sure that a channel causes nothing. Other models can only go by its credit."""
    is_thin = table["conversions"] < ENOUGH_CONVERSIONS
    if fitted is not None:
        is_unjudged = ~table["channel"].isin(fitted.features.timed_channels)
        is_thin = is_thin.where(table["model"] != fitted.name, is_unjudged)
    return table.assign(too_little_data=is_thin & ~table["channel"].isin(ORGANIC_LABELS))


def _touched(context: Context) -> Period:
    return Period(*map(datetime.fromisoformat, context.done["sessionize"].details["touched"]))


def _logged(context: Context) -> Period:
    return Period(_touched(context).start, context.paths.timeline.as_of)


def _dates(context: Context, period: Period) -> list[str]:
    """Conversions count from before the first touch too, where there are any."""
    first = context.done["sessionize"].details["first_event"]
    known = Period(datetime.fromisoformat(first), context.paths.timeline.as_of)
    return list(map(str, days_of(period & known, context.settings.timezone)))


def _largest_first(totals: DataFrame, *keys: str) -> DataFrame:
    return totals.coalesce(1).sortWithinPartitions(
        "model", *keys[:-1], F.desc("conversions"), keys[-1]
    )


ATTRIBUTE = Stage(
    "attribute",
    _work,
    ("sessionize", "fit"),
    ("from", "to", "roll_up", "spend", "returns"),
    shaped_by=("models",),
    reads=("spend",),
)
