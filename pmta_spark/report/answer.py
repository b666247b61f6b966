"""The report's first screen: each channel's credit and return by the leading model."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pmta_spark.lake.runs import Results
from pmta_spark.names import ORGANIC_LABELS

SHOWN_CHANNELS = 8

_OF_RETURNS = [
    "spend",
    "cost_per_conversion",
    "roas",
    "roas_low",
    "roas_high",
    "roas_at_maturity",
    "cost_per_conversion_low",
    "cost_per_conversion_high",
]
_OF_CREDIT = ["conversions", "conversions_low", "conversions_high", "value", "share"]


@dataclass(frozen=True)
class Answer:
    model: str
    channels: pd.DataFrame
    """The ads, largest first. Whatever a run lacks is NaN."""
    organic: pd.DataFrame
    matched_value: float
    """Of the ads that had spend, over the dates that it covers."""

    @classmethod
    def of(cls, model: str, credit: pd.DataFrame, returns: pd.DataFrame | None) -> "Answer":
        def own(table: pd.DataFrame) -> pd.DataFrame:
            return table[table["model"] == model].set_index("channel")

        rows, matched_value = own(credit), 0.0
        is_thin = rows["too_little_data"]
        rows = rows.reindex(columns=_OF_CREDIT)
        if returns is not None:
            priced = own(returns)
            rows = rows.join(priced.reindex(columns=_OF_RETURNS), how="outer")
            is_thin = is_thin.combine_first(priced["too_little_data"])
            matched_value = priced["value"][priced["spend"] > 0].sum()
        rows = rows.reindex(columns=[*_OF_CREDIT, *_OF_RETURNS]).astype(float)
        rows = rows.fillna(dict.fromkeys(["conversions", "value", "share"], 0))
        rows = rows.assign(too_little_data=is_thin.astype(bool)).reset_index(names="channel")
        rows = rows.sort_values(["conversions", "channel"], ascending=[False, True])
        is_organic = rows["channel"].isin(ORGANIC_LABELS)
        return cls(model, rows[~is_organic], rows[is_organic], matched_value)

    def total(self, column: str) -> float:
        return float(self.channels[column].sum() + self.organic[column].sum())

    @property
    def has_value(self) -> bool:
        """Not if every conversion is worth 1, as with no value column, or 0."""
        return not np.isclose(self.total("value"), [0, self.total("conversions")]).any()

    def organic_share(self, column: str = "conversions") -> float:
        return float(self.organic[column].sum(min_count=column != "conversions")) / (
            self.total("conversions") or np.nan
        )

    @property
    def shown(self) -> pd.DataFrame:
        return self.channels.head(SHOWN_CHANNELS)

    @property
    def rest(self) -> dict[str, Any] | None:
        rest = self.channels.iloc[SHOWN_CHANNELS:]
        if rest.empty:
            return None
        spend = rest["spend"].sum(min_count=1)
        roas = (rest["roas"] * rest["spend"]).sum() / spend if spend > 0 else np.nan
        sums = {name: rest[name].sum() for name in ("conversions", "share")}
        return {"channels": len(rest), "spend": spend, "roas": roas, **sums}

    @property
    def unmatched(self) -> pd.DataFrame:
        """Spend that earned nothing at all, which is often a name spelled in two ways."""
        return self.channels[(self.channels["spend"] > 0) & (self.channels["conversions"] == 0)]

    def full_bar(self, column: str) -> float:
        """The value that fills a bar. A channel with too little data must not set the scale."""
        rows = self.shown if column != "roas" else self.shown[~self.shown["too_little_data"]]
        return float(np.nanmax(rows[[column, f"{column}_high"]].to_numpy(), initial=1e-9))


def forecast_summary(results: Results, shown: int = SHOWN_CHANNELS) -> pd.DataFrame:
    """The largest channels, and then all of them together."""
    channels = results.to_pandas("forecast_by_channel").head(shown)
    return pd.concat([channels, results.to_pandas("forecast_total").assign(channel="All channels")])
