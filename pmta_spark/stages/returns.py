"""Set a run's credit against its spend, over the dates that both cover."""

import logging
from dataclasses import dataclass

import pandas as pd
from pyspark.sql import functions as F

from pmta_spark.decisions.returns import partly_priced, respelled, returns, with_roll_up
from pmta_spark.decisions.spend import Spend
from pmta_spark.lake.manifest import Attempt
from pmta_spark.models.base import PathModel
from pmta_spark.models.hazard_model import HazardModel
from pmta_spark.paths.period import ALWAYS, Period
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

    _write_roll_ups(crediting, attempt, Spend(rows, spend.days), matched)

    in_part = []
    if spend.days and crediting.of_touches is not None:
        in_part = partly_priced(crediting.of_touches.where(matched.holds("touch_time")), rows)
    used = float(by_channel["spend"].sum()) / len(models)
    attempt.manifest.details["spend"] = _reconciled(spend, used) | {
        "per": spend.grain,
        "partial": in_part,
        "is_undated_in_period": reported != ALWAYS and spend.grain is None,
    }
    return Priced(matched, by_channel, in_part)


def _write_roll_ups(crediting: Crediting, attempt: Attempt, spend: Spend, matched: Period) -> None:
    context = crediting.context
    models = [model.name for model in context.models if isinstance(model, PathModel)]
    for name, keys in crediting.roll_ups.items():
        if name == "date" and spend.days is None:
            continue
        if (keyed := with_roll_up(spend.rows, context.paths.touches, name)) is None:
            log.info("attribute: no returns_by_%s, since the spend has no such column", name)
            continue
        table = returns(crediting.by_touch(matched), keyed, models, *keys)
        attempt.write_table(f"returns_by_{name}", largest_first(table, *keys))


def _reconciled(spend: Spend, used: float) -> dict[str, float]:
    total = spend.rows.agg(F.sum("spend")).collect()[0][0]
    outside = 0 if abs(total - used) < 1e-9 * abs(total) else total - used
    if outside:
        amount = f"{outside:,.2f}"
        log.info("attribute: %s of the spend is on other dates than the conversions", amount)
    return {"total": total, "used": used, "on_other_dates": outside}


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
