"""Every model's credit, ready to be totalled over any period."""

from dataclasses import dataclass
from datetime import datetime

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from pmta_spark.cluster import stacked
from pmta_spark.models.base import ChannelModel
from pmta_spark.models.credit import channel_totals
from pmta_spark.paths.period import Period, days_of
from pmta_spark.paths.table import Paths
from pmta_spark.stages.context import Context


@dataclass(frozen=True)
class Crediting:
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
        return stacked(parts)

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


def touched_period(context: Context) -> Period:
    return Period(*map(datetime.fromisoformat, context.done["sessionize"].details["touched"]))


def logged_period(context: Context) -> Period:
    return Period(touched_period(context).start, context.paths.timeline.as_of)


def dates_of(context: Context, period: Period) -> list[str]:
    """Conversions count from before the first touch too, where there are any."""
    first = context.done["sessionize"].details["first_event"]
    known = Period(datetime.fromisoformat(first), context.paths.timeline.as_of)
    return list(map(str, days_of(period & known, context.settings.timezone)))


def largest_first(totals: DataFrame, *keys: str) -> DataFrame:
    return totals.coalesce(1).sortWithinPartitions(
        "model", *keys[:-1], F.desc("conversions"), keys[-1]
    )
