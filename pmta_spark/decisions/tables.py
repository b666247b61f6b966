"""The small tables that decisions are made from. `docs/returns.md` describes their columns."""

from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd

from pmta_spark.arrays import Floats
from pmta_spark.decisions.budget import moves
from pmta_spark.decisions.outlook import Outlook
from pmta_spark.decisions.sums import MEASURES, Selection
from pmta_spark.names import ORGANIC_LABELS


def credit_intervals(outlook: Outlook, selection: Selection) -> pd.DataFrame:
    """By channel: `conversions_low` to `value_high`."""
    columns: dict[str, Floats] = {}
    for measure in MEASURES:
        credit = outlook.credit(measure, selection)
        columns |= credit.columns(measure)
        columns[f"{measure}_high"] = columns[f"{measure}_high"].clip(max=credit.mean.sum())
    return _by_channel(outlook, columns).drop(columns=list(MEASURES))


def still_to_arrive(outlook: Outlook) -> pd.DataFrame:
    columns: dict[str, Floats] = {}
    for measure in MEASURES:
        columns |= outlook.arrivals(measure).columns(measure)
        columns |= outlook.at_maturity(measure).columns(f"{measure}_at_maturity")
    return _of_ads(_by_channel(outlook, columns)).sort_values("conversions", ascending=False)


def what_if(outlook: Outlook, scales: Sequence[float]) -> pd.DataFrame:
    def scaled(scale: float) -> pd.DataFrame:
        columns = {"scale": np.full(len(outlook.channels), float(scale))}
        for measure in MEASURES:
            change = outlook.change(measure, scale).columns(f"{measure}_change", -np.inf)
            # More touches lose nothing in this model, and fewer gain nothing.
            columns |= {n: c.clip(max=0) if scale < 1 else c.clip(min=0) for n, c in change.items()}
        return _of_ads(_by_channel(outlook, columns))

    return pd.concat(map(scaled, scales)).sort_values(["channel", "scale"])


def modelled_returns(outlook: Outlook, matched: Selection, spend: pd.Series) -> pd.DataFrame:
    """By channel, the columns of `channel_returns` that only `pmta` has."""
    spent = _positive(spend.reindex(outlook.channels)).to_numpy()
    columns = (outlook.credit("value", matched) * (1 / spent)).columns("roas")
    del columns["roas"]
    _, fewest, most = outlook.credit("conversions", matched).columns("").values()
    columns["cost_per_conversion_low"] = spent / _positive(pd.Series(most)).to_numpy()
    columns["cost_per_conversion_high"] = spent / _positive(pd.Series(fewest)).to_numpy()
    columns |= (outlook.at_maturity("value") * (1 / spent)).columns("roas_at_maturity")
    columns |= (outlook.marginal("value") * (1 / spent)).columns("marginal_roas")
    return _by_channel(outlook, columns)


def budget(
    outlook: Outlook, spend: pd.Series, judged: Collection[str], max_move: float
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """A row for each channel with spend, best first, and one row for the whole move.

    Only the `judged` channels have data enough to gain or lose budget. Where conversions have no
    value, their number decides.
    """
    spent = _positive(spend.reindex(outlook.channels)).to_numpy()
    marginal = (outlook.marginal("value") * (1 / spent)).columns("marginal_roas")
    counts = (outlook.marginal("conversions") * (1 / spent)).columns("")
    best, low, high = (marginal if outlook.marginal("value").mean.any() else counts).values()
    marginal["marginal_cost_per_conversion"] = 1 / _positive(pd.Series(counts[""])).to_numpy()
    # A channel with no touches in these dates has told nothing of what it could do.
    is_judged = outlook.channels.isin(judged) & (counts["_high"] > 0)
    change = moves(spent, np.where(is_judged, low, np.nan), high, max_move)
    scale = 1 + np.nan_to_num(change / spent)

    columns = {"spend": spend.reindex(outlook.channels).to_numpy(), **marginal}
    columns |= {"left_alone": ~is_judged, "spend_change": change}
    columns["suggested_spend"] = columns["spend"] + change
    whole = {"spend": np.array([spend.sum()]), "moved": np.array([change.clip(min=0).sum()])}
    for measure in MEASURES:
        gain = outlook.change(measure, scale)
        columns[f"{measure}_change"] = gain.mean + 0.0  # Not −0.
        whole |= gain.total().columns(f"{measure}_change", -np.inf)
    ranked = (
        _by_channel(outlook, columns).iloc[np.lexsort((-best, ~is_judged))].dropna(subset="spend")
    )
    return ranked, pd.DataFrame(whole)


def _by_channel(outlook: Outlook, columns: dict[str, Floats]) -> pd.DataFrame:
    return pd.DataFrame({"channel": outlook.channels, **columns})


def _of_ads(table: pd.DataFrame) -> pd.DataFrame:
    return table[~table["channel"].isin(ORGANIC_LABELS)]


def _positive(amounts: pd.Series) -> pd.Series:
    return amounts.astype(float).where(amounts > 0)
