"""What every simulation draws, with NumPy. Times are in days from the campaign's start."""

from dataclasses import dataclass
from datetime import datetime, timezone

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pmta_spark.arrays import Floats, Ints
from pmta_spark.names import BASELINE, DAY_SECONDS, MICROSECONDS
from pmta_spark.simulation.campaign import Campaign, Level

START = datetime(2025, 5, 1, tzinfo=timezone.utc)
COHORT_USERS = 25_000
ORGANIC = -1


@dataclass(frozen=True)
class Events:
    """Touches with their channel, or conversions with the channel that caused them."""

    user: Ints
    day: Floats
    channel: Ints

    def __getitem__(self, rows: np.ndarray) -> "Events":
        return Events(self.user[rows], self.day[rows], self.channel[rows])

    def __add__(self, other: "Events") -> "Events":
        return Events(
            np.r_[self.user, other.user],
            np.r_[self.day, other.day],
            np.r_[self.channel, other.channel],
        )

    def earliest_per_user(self) -> "Events":
        ordered = self[np.lexsort((self.day, self.user))]
        return ordered[np.diff(ordered.user, prepend=-1) != 0]


class Drawing:
    """A cohort that depends only on the seed and its own number, so partitioning cannot matter."""

    key: str
    _touches: Events
    _levels: dict[str, Ints]
    _conversions: Events

    def __init__(self, campaign: Campaign, seed: int, number: int) -> None:
        self._campaign = campaign
        self._random = np.random.default_rng([seed, number])
        self._first_user = number * COHORT_USERS
        self._size = min(COHORT_USERS, campaign.users - self._first_user)
        self._user_levels = self._draw_levels(campaign.user_features, self._size)

    def exposures(self) -> pa.Table:
        campaign, touches = self._campaign, self._touches
        columns = self._identify(touches)
        columns["channel"] = pa.array([c.name for c in campaign.channels]).take(touches.channel)
        for trait in campaign.channels[0].traits:
            values = pa.array([channel.traits[trait] for channel in campaign.channels])
            columns[trait] = values.take(touches.channel)
        for name, levels in (campaign.user_features | campaign.touch_features).items():
            columns[name] = pa.array([level.name for level in levels]).take(self._levels[name])
        return pa.table(columns).take(np.argsort(touches.day))  # Real logs come in time order.

    def conversions(self) -> pa.Table:
        conversions = self._conversions
        count = len(conversions.user)
        causes = np.array([channel.name for channel in self._campaign.channels] + [BASELINE])
        ids = [f"order-{self._first_user}-{number}" for number in range(count)]
        return pa.table(
            self._identify(conversions)
            | {
                "conversion_id": pa.array(ids, pa.string()),
                "value": self._random.lognormal(4, 0.6, count).round(2),
                "true_channel": pa.array(causes[conversions.channel], pa.string()),
            }
        )

    def _identify(self, events: Events) -> dict[str, pa.Array]:
        tick = DAY_SECONDS if self._campaign.tick == "day" else 1
        seconds = (events.day * DAY_SECONDS // tick * tick + START.timestamp()).astype(np.int64)
        numbers = pa.array(events.user + self._first_user + 100_000_000).cast(pa.string())
        return {
            self.key: pc.binary_join_element_wise(self.key[0], numbers, ""),
            "timestamp": pa.array(seconds * MICROSECONDS, pa.timestamp("us", "UTC")),
        }

    def _choose(self, shares: list[float], count: int) -> Ints:
        return self._random.choice(len(shares), count, p=np.divide(shares, sum(shares)))

    def _draw_levels(self, features: dict[str, tuple[Level, ...]], count: int) -> dict[str, Ints]:
        return {
            name: self._choose([level.share for level in levels], count)
            for name, levels in features.items()
        }

    def _levels_of(self, touches: Events) -> dict[str, Ints]:
        of_users = {name: codes[touches.user] for name, codes in self._user_levels.items()}
        return of_users | self._draw_levels(self._campaign.touch_features, len(touches.user))

    def _trigger_probability(self, touches: Events) -> Floats:
        campaign = self._campaign
        probability = np.array([c.trigger_probability for c in campaign.channels])[touches.channel]
        for name, levels in (campaign.user_features | campaign.touch_features).items():
            probability *= np.array([level.lift for level in levels])[self._levels[name]]
        return probability

    def _delay_hours(self, causes: Events) -> Floats:
        campaign, count = self._campaign, len(causes.user)
        shape, scale = np.array([(c.shape, c.scale_hours) for c in campaign.channels])[
            causes.channel
        ].T
        slow = campaign.delay_stretch * scale * self._unit_delays(shape)
        quick = self._random.exponential(campaign.quick_mean_minutes / 60, count)
        return np.where(self._random.random(count) < campaign.quick_share, quick, slow)

    def _unit_delays(self, shape: Floats) -> Floats:
        if self._campaign.delay_curve == "weibull":
            return self._random.weibull(shape)
        return self._random.lognormal(-np.euler_gamma / shape, np.pi / np.sqrt(6) / shape)
