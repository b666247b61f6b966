"""`pmta` on a simulated campaign without Spark, for studies that need hundreds of fits.

Only the sessionizing is done here, for campaigns with no features. The fit, the credit and the
intervals are the product's own.
"""

from dataclasses import dataclass
from datetime import timedelta
from math import ceil

import numpy as np
import pandas as pd
import pyarrow as pa

from pmta_spark.decisions.outlook import Outlook
from pmta_spark.decisions.sums import Credit, Selection, Summing
from pmta_spark.fitting.engines import DriverEngine
from pmta_spark.fitting.estimate import estimate_on
from pmta_spark.fitting.folding import BINS_PER_FACTOR_OF_E
from pmta_spark.models.effects import channel_effects, effect_sums
from pmta_spark.models.hazard_model import Structure
from pmta_spark.models.hazard_rows import HazardRows
from pmta_spark.models.pmta import Pmta
from pmta_spark.models.priors import DelayStart
from pmta_spark.models.training import Glance
from pmta_spark.names import ENOUGH_CONVERSIONS
from pmta_spark.paths.clock import Clock
from pmta_spark.paths.features import Category, Features
from pmta_spark.paths.timeline import Timeline
from pmta_spark.settings import FitSettings
from pmta_spark.simulation.campaign import Campaign
from pmta_spark.simulation.cohort import Cohort
from pmta_spark.simulation.drawing import COHORT_USERS, START

EVERYTHING = Selection()
LOOKBACK_DAYS = 30


@dataclass(frozen=True)
class Study:
    outlook: Outlook
    effects: pd.DataFrame
    spend: pd.Series
    conversions: pd.DataFrame
    """All that were drawn, with their `true_channel`, and whether each `is_seen` by `as_of`."""


def cohorts(campaign: Campaign, seed: int) -> list[Cohort]:
    return [Cohort(campaign, seed, n) for n in range(ceil(campaign.users / COHORT_USERS))]


def conversions_of(drawn: list[Cohort]) -> pd.DataFrame:
    return pa.concat_tables(cohort.conversions() for cohort in drawn).to_pandas()


def study(campaign: Campaign, seed: int) -> Study:
    """Fit on the log as it stands when the ads end."""
    as_of = START + timedelta(days=campaign.days)
    timeline = Timeline(Clock(campaign.tick, "UTC"), as_of, None, LOOKBACK_DAYS, 1_000)
    drawn = cohorts(campaign, seed)
    exposures = pa.concat_tables(cohort.exposures() for cohort in drawn)
    conversions = conversions_of(drawn)
    conversions["is_seen"] = conversions.timestamp < as_of
    events = _sessionized(exposures, conversions[conversions.is_seen], timeline)
    touches = events[~events.is_conversion]
    converting, waiting = _converting(events, timeline), _waiting(events, timeline)

    last = touches[touches.closes == touches.index + 1].query("delay <= @timeline.lookback_hours")
    counts = last.channel.value_counts()
    channels = Category(counts.index.tolist(), int((counts >= ENOUGH_CONVERSIONS).sum()))
    features = Features({"channel": channels})
    rows = HazardRows(Pmta.touch_hazard, features, True, timeline)
    delays = last.delay.groupby(last.delay.clip(upper=1)).agg(["size", "mean"]).to_numpy().T
    start = DelayStart.of_groups(*delays, timeline.clock.tick_hours)
    layout = Pmta.layout(
        Structure("two_speeds", True), features, Glance(len(touches), events.gap.sum(), start)
    )
    blocks = [
        rows.waiting_touches(_folded(touches, ["channel"], touches.at_risk)),
        rows.waiting_gaps(_folded(events, ["is_buyer", "is_new"], events.gap)),
        rows.converting(converting.filter(converting["gap_hours"].is_valid())),
    ]
    fit = estimate_on(DriverEngine(blocks), layout, FitSettings(), for_intervals=True)

    deviations, shown = fit.deviations(), touches.channel.value_counts()
    summing = Summing(rows, fit.parameters, deviations)
    sums = Credit(summing, converting).sums([EVERYTHING])
    sums += summing.arrivals([EVERYTHING], waiting)
    totals = pa.RecordBatch.from_pydict(
        {"channel": shown.index.tolist(), "weight": shown.to_numpy(float)}
    )
    effects = channel_effects(
        effect_sums(rows, fit.parameters, deviations, totals), timeline.lookback_hours
    )
    prices = pd.Series({channel.name: channel.cost_per_touch for channel in campaign.channels})
    return Study(
        Outlook(sums, [EVERYTHING], EVERYTHING, len(deviations)),
        effects.set_index("channel"),
        prices * shown.rename(index=str),
        conversions,
    )


def _sessionized(
    exposures: pa.Table, conversions: pd.DataFrame, timeline: Timeline
) -> pd.DataFrame:
    """Events in order. `closes` is the row of the conversion that ends an event's path."""
    tables = exposures, pa.Table.from_pandas(conversions[["user_id", "timestamp", "value"]])
    log = pa.concat_tables(tables, promote_options="permissive").combine_chunks()
    user = log["user_id"].chunk(0).dictionary_encode().indices.to_numpy()
    seconds = (
        log["timestamp"].to_numpy() - np.datetime64(timeline.as_of.replace(tzinfo=None))
    ) // np.timedelta64(1, "s")
    is_conversion = np.arange(len(user)) >= len(exposures)
    order = np.argsort(user.astype(np.int64) * 2**32 + seconds * 2 + is_conversion)
    events = log.select(["channel", "value"]).take(order).to_pandas(strings_to_categorical=True)
    events = events.assign(
        user=user[order], hours=seconds[order] / 3600, is_conversion=is_conversion[order]
    )

    by_user, half_tick = events.groupby("user"), timeline.clock.tick_hours / 2
    events["closes"] = (
        events.index.to_series().where(events.is_conversion).groupby(events.user).bfill()
    )
    events["delay"] = events.hours.reindex(events.closes).fillna(0).to_numpy() - events.hours
    events["at_risk"] = (events.delay - half_tick).clip(0, timeline.lookback_hours)
    next_hours = by_user.hours.shift(-1)
    ends_early = next_hours.isna() | events.is_conversion.shift(-1, fill_value=False)
    events["gap"] = (next_hours.fillna(0) - events.hours - half_tick * ends_early).clip(lower=0)
    return events.assign(
        is_buyer=by_user.is_conversion.cumsum() > 0, is_new=by_user.cumcount() == 0
    )


def _converting(events: pd.DataFrame, timeline: Timeline) -> pa.RecordBatch:
    by_user, lookback = events.groupby("user").hours, timeline.lookback_hours
    ends = events[events.is_conversion]
    gap, two_back = (ends.hours - by_user.shift(back)[ends.index] for back in (1, 2))
    is_buyer = ends.user.duplicated()
    touches = events[~events.is_conversion & events.closes.notna() & (events.delay <= lookback)]
    columns = {
        "conversion_time": np.zeros(len(ends), np.int64),
        "conversions": np.ones(len(ends)),
        "value": ends.value,
        "gap_hours": gap,
        "is_buyer": is_buyer,
        "is_new": gap.notna() & two_back.isna(),
        "seems_new": ~is_buyer & ~(two_back <= lookback),
        "buys_again": ends.groupby("user").hours.shift(-1) - ends.hours <= lookback,
    }
    return _nested(
        columns, touches, touches.delay, np.searchsorted(touches.closes, ends.index, "right")
    )


def _waiting(events: pd.DataFrame, timeline: Timeline) -> pa.RecordBatch:
    touches = events[events.closes.isna() & (events.delay <= timeline.lookback_hours)]
    is_last = ~touches.user.duplicated(keep="last")
    last = touches[is_last]
    columns = {
        "weight": np.ones(len(last)),
        "gap_hours": last.gap,
        "is_buyer": last.is_buyer,
        "is_new": last.is_new,
    }
    return _nested(columns, touches, touches.at_risk, np.flatnonzero(is_last) + 1)


def _nested(
    columns: dict, touches: pd.DataFrame, delay: pd.Series, ends: np.ndarray
) -> pa.RecordBatch:
    parts = [
        pa.array(touches.channel).cast(pa.string()),
        pa.array(delay),
        pa.array(np.zeros(len(delay), np.int64)),
    ]
    flat = pa.StructArray.from_arrays(parts, ["channel", "delay_hours", "touch_time"])
    arrays = {name: pa.array(column) for name, column in columns.items()}
    return pa.RecordBatch.from_pydict(
        arrays | {"touches": pa.ListArray.from_arrays(np.r_[0, ends], flat)}
    )


def _folded(rows: pd.DataFrame, keys: list[str], hours: pd.Series) -> pa.RecordBatch:
    log_hours = np.log(hours.clip(lower=1e-9))
    bins = np.floor(log_hours * BINS_PER_FACTOR_OF_E).rename("bin")
    groups = log_hours.groupby([*(rows[key] for key in keys), bins], observed=True)
    table = groups.agg(weight="size", hours="mean").reset_index().astype({"weight": float})
    table = table.assign(hours=np.exp(table.hours)).astype(dict.fromkeys(keys, object))
    return pa.RecordBatch.from_pandas(table)
