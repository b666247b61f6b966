"""The stage that shares out conversions, and sets them against spend."""

import pandas as pd

from pmta_spark.decisions import tables
from pmta_spark.decisions.sums import Selection
from pmta_spark.decisions.survey import Survey
from pmta_spark.lake.manifest import Attempt
from pmta_spark.models.base import PathModel
from pmta_spark.models.credit import roll_up, touch_credit
from pmta_spark.models.hazard_model import HazardModel
from pmta_spark.names import ENOUGH_CONVERSIONS, ORGANIC_LABELS
from pmta_spark.paths.period import Period
from pmta_spark.paths.summaries import common_paths, same_tick_share
from pmta_spark.paths.table import Paths
from pmta_spark.stages.context import Context, Stage
from pmta_spark.stages.crediting import Crediting, dates_of, largest_first
from pmta_spark.stages.modelling import require_columns
from pmta_spark.stages.returns import Priced, write_returns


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
    crediting = Crediting(context, of_touches)
    for name, keys in crediting.roll_ups.items():
        totals = roll_up(crediting.by_touch(reported), *keys)
        attempt.write_table(f"credit_by_{name}", largest_first(totals, *keys))
    credit = largest_first(roll_up(crediting.by_channel(reported), "channel"), "channel").toPandas()

    attempt.write_small_table("common_paths", common_paths(conversions))
    if isinstance(paths, Paths):
        attempt.manifest.details["same_tick_share"] = same_tick_share(conversions)
        attempt.manifest.details["dates"] = dates_of(context, reported)
    priced = write_returns(crediting, attempt, reported, credit)

    model = next((m for m in context.models if isinstance(m, HazardModel) and m.deviations), None)
    totals_by_name = {"channel_credit": credit, "channel_returns": priced and priced.by_channel}
    if model is not None and isinstance(paths, Paths):
        with attempt.step("intervals and what-ifs"):
            totals_by_name |= _decide(context, model, reported, credit, priced)
    for name, table in totals_by_name.items():
        if table is not None:
            is_by_model = name in ("channel_credit", "channel_returns")
            attempt.write_small_table(name, _marked(table, model) if is_by_model else table)


def _decide(
    context: Context,
    model: HazardModel,
    reported: Period,
    credit: pd.DataFrame,
    priced: Priced | None,
) -> dict[str, pd.DataFrame]:
    settings, matched = context.settings, priced.matched if priced else reported
    survey = Survey(model, context.timed_paths("pmta"), [reported, matched])
    outlook = survey.outlook(reported)

    def beside(table: pd.DataFrame, more: pd.DataFrame) -> pd.DataFrame:
        return table.merge(more.assign(model=model.name), "left", ["model", "channel"])

    made = {
        "channel_credit": beside(credit, tables.credit_intervals(outlook, Selection(reported))),
        "still_to_arrive": tables.still_to_arrive(outlook),
        "what_if": tables.what_if(outlook, settings.returns.scales),
        "delay_fit": survey.delay_fit(),
    }
    if priced is not None:
        by_channel = priced.by_channel
        spend = by_channel[by_channel["model"] == model.name].set_index("channel")["spend"]
        paid_for = survey.outlook(matched, spend.index)
        modelled = tables.modelled_returns(paid_for, Selection(matched), spend)
        made["channel_returns"] = beside(by_channel, modelled)
        judged = {*model.features.timed_channels} - {*priced.in_part}
        made["budget"], made["budget_gain"] = tables.budget(
            paid_for, spend, judged, settings.returns.max_move
        )
    return made


def _marked(table: pd.DataFrame, fitted: HazardModel | None) -> pd.DataFrame:
    """A fit can be sure that a channel causes nothing. Other models can only go by its credit."""
    is_thin = table["conversions"] < ENOUGH_CONVERSIONS
    if fitted is not None:
        is_unjudged = ~table["channel"].isin(fitted.features.timed_channels)
        is_thin = is_thin.where(table["model"] != fitted.name, is_unjudged)
    return table.assign(too_little_data=is_thin & ~table["channel"].isin(ORGANIC_LABELS))


ATTRIBUTE = Stage(
    "attribute",
    _work,
    ("sessionize", "fit"),
    ("from", "to", "roll_up", "spend", "returns"),
    shaped_by=("models",),
    reads=("spend",),
)
