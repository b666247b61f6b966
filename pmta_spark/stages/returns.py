"""Set a run's credit against its spend, over the dates that both cover."""

import logging
from dataclasses import dataclass

import pandas as pd
from pyspark.sql import functions as F

from pmta_spark.decisions.period import ALWAYS, Period
from pmta_spark.decisions.returns import partly_priced, respelled, returns, with_roll_up
from pmta_spark.decisions.spend import Spend
from pmta_spark.lake.manifest import Attempt
from pmta_spark.models.base import PathModel
from pmta_spark.models.hazard_model import HazardModel
from pmta_spark.paths.table import Paths
from pmta_spark.stages.context import Context
from pmta_spark.stages.crediting import (
    Crediting,
    dates_of,
    largest_first,
    logged_period,
    touched_period,
)

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Priced:
    matched: Period
    by_channel: pd.DataFrame
    in_part: list[str]
    """Channels whose spend misses some of their dates."""


def write_returns(
    crediting: Crediting, attempt: Attempt, reported: Period, credit: pd.DataFrame
) -> Priced | None:
    """Writes the roll-ups' returns. The channels' are yet to be given their intervals."""
    context, zone = crediting.context, crediting.context.settings.timezone
    if (spend := _spend(context, attempt)) is None:
        return None
    matched, rows = reported, spend.rows
    if isinstance(context.paths, Paths):
        if spend.days:
            watched = reported & Period(context.paths.timeline.observed_from)
            matched = spend.matched(watched, touched_period(context), zone)
        rows = spend.within(matched & logged_period(context), zone)
        attempt.manifest.details["matched_dates"] = dates_of(context, matched)
    rows = respelled(rows, {*credit["channel"], *_fitted_channels(context)})
    models = [model.name for model in context.models]
    by_channel: pd.DataFrame = largest_first(
        returns(crediting.by_channel(matched), rows, models, "channel"), "channel"
    ).toPandas()

    touch_models = [model.name for model in context.models if isinstance(model, PathModel)]
    for name, keys in crediting.roll_ups.items():
        is_undated = name == "date" and spend.days is None
        keyed = None if is_undated else with_roll_up(rows, context.paths.touches, name)
        if keyed is not None:
            table = returns(crediting.by_touch(matched), keyed, touch_models, *keys)
            attempt.write_table(f"returns_by_{name}", largest_first(table, *keys))
        elif not is_undated:
            log.info("attribute: no returns_by_%s, since the spend has no such column", name)

    total = spend.rows.agg(F.sum("spend")).collect()[0][0]
    used = float(by_channel["spend"].sum()) / len(models)
    outside = 0 if abs(total - used) < 1e-9 * abs(total) else total - used
    partial = []
    if spend.days and crediting.of_touches is not None:
        earned = crediting.of_touches.where(matched.holds("touch_time"))
        partial = partly_priced(earned, rows)
    amounts = {"total": total, "used": used, "on_other_dates": outside}
    is_cut = reported != ALWAYS and spend.grain is None
    attempt.manifest.details["spend"] = amounts | {
        "per": spend.grain,
        "partial": partial,
        "is_undated_in_period": is_cut,
    }
    if outside:
        log.info(
            "attribute: %s of the spend is on other dates than the conversions", f"{outside:,.2f}"
        )
    return Priced(matched, by_channel, partial)


def _fitted_channels(context: Context) -> list[str]:
    hazard_models = (model for model in context.models if isinstance(model, HazardModel))
    return [channel for model in hazard_models for channel in model.channels["channel"]]


def _spend(context: Context, attempt: Attempt) -> Spend | None:
    if context.given_spend is not None:
        attempt.manifest.details["inputs"] = {"spend": context.given_spend.reconciliation}
        return context.given_spend.spend
    if "costs" in context.done["sessionize"].tables:
        costs = context.table("sessionize", "costs")
        return None if costs.where(F.col("spend") != 0).isEmpty() else Spend.of(costs, "day")
    return None
