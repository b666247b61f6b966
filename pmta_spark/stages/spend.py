"""Read spend: from a table of its own, or from the exposures' `cost` column."""

import logging
import re
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from functools import partial

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from pmta_spark.cluster import stacked
from pmta_spark.decisions.spend import Spend, SpendInput
from pmta_spark.errors import PmtaError
from pmta_spark.lake.reading import bad_files_explained
from pmta_spark.paths.checking import check_spend
from pmta_spark.paths.columns import RawTable
from pmta_spark.paths.timeline import instant
from pmta_spark.stages.accounting import nothing_usable, summary, too_many_rejected
from pmta_spark.stages.context import Workspace
from pmta_spark.stages.intake import Intake, is_given, open_table, take_in
from pmta_spark.stages.log import KIND_OF_TABLE

log = logging.getLogger(__name__)

_LIKE_A_DATE = re.compile(
    r"(?i)date|(?<![a-z])(time(stamp)?|d[st]|day|week|month|quarter|year|period|datum|fecha|reporting.starts)(?![a-z])"
)
_ANY_DATE = "DATE '2000-01-01'"


def read_spend(workspace: Workspace) -> SpendInput:
    """One row can be much of the budget, so none may be rejected."""
    settings = workspace.settings
    workspace.size_shuffles(0)
    with bad_files_explained():
        table = open_table(workspace, "spend", ["channel", "spend", "cost", "date", "day"])
        amount = "cost" if table.origin("cost") and not table.origin("spend") else "spend"
        date = None if is_given(workspace, "path_table") else _date_column(table)
        keys = ["channel", *(n for n in settings.roll_up if n != "channel" and table.origin(n))]
        intake = _take_in(workspace, table, amount, date or _ANY_DATE, keys, rejected_limit=None)
        if not intake.profile.used:
            raise nothing_usable("spend rows", [intake])
        log.info("%s", summary(intake))
        rows = workspace.cache(_totals([intake.rows], keys, is_dated=date is not None))
        return SpendInput(Spend.of(rows, settings.returns.spend_per), intake.reconciliation())


def costs_of(
    workspace: Workspace, exposures: Sequence[RawTable], as_of: datetime
) -> DataFrame | None:
    """What the exposures say they cost. Those with no user, and a bot's, were paid for too."""
    settings = workspace.settings
    keys = list(dict.fromkeys(["channel", *settings.roll_up]))
    priced = [
        _with_kind(table) for table in exposures if table.origin("cost") not in (None, "NULL")
    ]
    keys = [key for key in keys if all(table.origin(key) for table in priced)]
    intakes = [
        _take_in(
            workspace,
            table,
            "cost",
            str(table.origin("timestamp")),
            keys,
            settings.max_rejected_share,
        )
        for table in priced
    ]
    rows = [i.rows.where(F.col("timestamp") < instant(as_of)) for i in intakes if i.profile.used]
    return _totals(rows, keys, is_dated=True) if rows else None


def _with_kind(table: RawTable) -> RawTable:
    kind = table.origin("kind") or f"'{KIND_OF_TABLE[table.name]}'"
    return table.with_source(columns=table.source.columns | {"kind": kind})


def _date_column(table: RawTable) -> str | None:
    """Dates that went unnoticed would set a year's spend against a month's conversions."""
    found = table.origin("date") or table.origin("day")
    if found is None and (guess := next(filter(_LIKE_A_DATE.search, table.names), None)):
        raise PmtaError(
            f"The spend has no 'date' column, but has '{guess}'. If that dates each row, add "
            f"--set 'spend.columns.date={guess}'; if not, --set spend.columns.date=NULL."
        )
    return None if found is None or found.upper() == "NULL" else found


def _take_in(
    workspace: Workspace,
    table: RawTable,
    amount: str,
    date: str,
    keys: list[str],
    rejected_limit: float | None,
) -> Intake:
    """Under the standard names, so that dates and amounts are settled as in any other table."""
    table.required(amount)
    columns = table.source.columns | {"timestamp": date, "value": str(table.origin(amount))}
    check = partial(check_spend, keys=keys)
    intake = take_in(table.with_source(columns=columns), check, workspace.settings.timezone)
    named = replace(intake, table=replace(intake.table, name=f"{table.name} ({amount} column)"))
    if complaint := too_many_rejected(intake if amount == "spend" else named, rejected_limit):
        raise PmtaError(complaint)
    return intake


def _totals(tables: Sequence[DataFrame], keys: list[str], is_dated: bool) -> DataFrame:
    rows = stacked(tables)
    dates = [F.to_date("timestamp").alias("date")] * is_dated
    currencies = rows.select("_currency").dropna().distinct().limit(5).collect()
    if len(currencies) > 1:
        raise PmtaError(
            f"The spend is in different currencies: {', '.join(sorted(c for (c,) in currencies))}. "
            "Convert it to one with an expression under `columns`."
        )
    return rows.groupBy(*dates, *keys).agg(F.sum("value").alias("spend"))
