"""Check intervals, what-ifs and conversions still to arrive against simulated truth.

python -m benchmarks.intervals [--campaigns N] [--users N] [--seed S]
"""

import argparse
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from benchmarks.in_memory import EVERYTHING, LOOKBACK_DAYS, Study, cohorts, conversions_of, study
from pmta_spark.decisions import tables
from pmta_spark.names import BASELINE, DAY_HOURS
from pmta_spark.simulation.campaign import Campaign, demo

TOGETHER = {"Video": "Social", "Email": "Control"}


def intervals(campaign: Campaign, found: Study) -> pd.DataFrame:
    """A row per quantity and channel: its `estimate`, `low`, `high` and `truth`."""
    outlook, drawn = found.outlook, found.conversions.assign(conversions=1)

    def caused(rows: pd.DataFrame, measure: str) -> pd.Series:
        return rows.groupby("true_channel")[measure].sum().reindex(outlook.channels, fill_value=0)

    def beside(quantity: str, columns: dict, truth: pd.Series, names: list[str]) -> pd.DataFrame:
        table = pd.DataFrame(
            dict(zip(("estimate", "low", "high"), columns.values(), strict=True)), truth.index
        )
        return table.assign(truth=truth, quantity=quantity).loc[names]

    ads, seen = [channel.name for channel in campaign.channels], drawn[drawn.is_seen]
    per_spend = 1 / found.spend.reindex(outlook.channels)
    credit = outlook.credit("conversions", EVERYTHING)
    is_organic = ~outlook.channels.isin(ads) * 1.0
    organic = (credit * is_organic).total().columns("")
    parts = [
        beside("credit", credit.columns(""), caused(seen, "conversions"), ads),
        beside("organic", organic, caused(seen, "conversions")[[BASELINE]], [BASELINE]),
        beside(
            "roas",
            (outlook.credit("value", EVERYTHING) * per_spend.to_numpy()).columns(""),
            caused(seen, "value") * per_spend,
            ads,
        ),
        beside(
            "roas at maturity",
            (outlook.at_maturity("value") * per_spend.to_numpy()).columns(""),
            caused(drawn, "value") * per_spend,
            ads,
        ),
        beside(
            "still to arrive",
            outlook.arrivals("conversions").columns(""),
            caused(drawn[~drawn.is_seen], "conversions"),
            ads,
        ),
    ]
    planted = _planted(campaign).reindex(found.effects.index)
    working = list(planted.index[planted.rate > 0])
    for name in planted:
        columns = found.effects[[name, f"{name}_low", f"{name}_high"]].to_dict("series")
        parts.append(beside(name, columns, planted[name], ads if name == "rate" else working))
    return pd.concat(parts).rename_axis("channel").reset_index()


def _planted(campaign: Campaign) -> pd.DataFrame:
    table = pd.DataFrame(campaign.channels).set_index("name")
    shape, scale = table["shape"], table["scale_hours"]
    inside = -np.expm1(-((LOOKBACK_DAYS * DAY_HOURS / scale) ** shape))
    median = scale * (-np.log1p(-inside / 2)) ** (1 / shape)
    columns = {"rate": table.trigger_probability * inside, "median_delay_hours": median}
    return pd.DataFrame(columns | {"shape": shape, "scale_hours": scale})


def changes(campaign: Campaign, found: Study, seed: int, off: str) -> Iterator[dict]:
    """Predicted changes in all conversions, and those seen when the campaign is drawn again."""

    def again(scales: dict[str, float]) -> int:
        redrawn = conversions_of(cohorts(replace(campaign, scales=scales), seed))
        return len(redrawn) - len(found.conversions)

    def row(quantity: str, table: pd.DataFrame, scales: dict[str, float]) -> dict:
        estimate, low, high = table.filter(like="conversions_change").iloc[0]
        return {
            "quantity": quantity,
            "estimate": estimate,
            "low": low,
            "high": high,
            "truth": again(scales),
        }

    what_if = tables.what_if(found.outlook, [0])
    yield row(f"{off} off", what_if[what_if.channel == off], {off: 0})
    plan, gain = tables.budget(found.outlook, found.spend, found.spend.index, 0.2)
    scales = dict(zip(plan.channel, plan.suggested_spend / plan.spend, strict=True))
    yield row("suggested budget", gain, scales)


def campaigns(base: Campaign, count: int) -> Iterator[tuple[str, Campaign]]:
    base = replace(base, follow_up_days=LOOKBACK_DAYS)
    for number in range(count):
        yield ("together", replace(base, companions=TOGETHER)) if number % 2 else ("apart", base)


def covered(rows: pd.DataFrame) -> pd.Series:
    return rows.truth.between(rows.low, rows.high)


def differences(rows: pd.DataFrame, *keys: str) -> pd.DataFrame:
    """Mean prediction and outcome, and the standard error of their difference."""
    groups = rows.assign(error=rows.estimate - rows.truth).groupby(list(keys))
    return groups.agg(
        campaigns=("truth", "size"),
        predicted=("estimate", "mean"),
        seen=("truth", "mean"),
        standard_error=("error", "sem"),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--campaigns", type=int, default=200)
    parser.add_argument("--users", type=int, default=100_000)
    parser.add_argument("--seed", type=int, default=1_000)
    parser.add_argument("--lift", type=float, default=1, help="a factor on every conversion rate")
    options = parser.parse_args()

    pd.set_option("display.width", 200, "display.max_columns", 20)
    base = replace(demo(), users=options.users).lifted(options.lift)
    tallies, redrawn = [], []
    for number, (kind, campaign) in enumerate(campaigns(base, options.campaigns)):
        seed = options.seed + number
        found = study(campaign, seed)
        tallies.append(intervals(campaign, found).assign(kind=kind, seed=seed))
        off = base.channels[number // 2 % len(base.channels)].name
        redrawn += changes(campaign, found, seed, off)

    rows = pd.concat(tallies).assign(covered=covered)
    for by in ("kind", "channel"):
        print(rows.pivot_table("covered", "quantity", by, margins=True).round(3), "\n")
    print(differences(rows[rows.quantity == "still to arrive"], "channel").round(1), "\n")
    print(differences(pd.DataFrame(redrawn), "quantity").round(1))


if __name__ == "__main__":
    main()
