"""Draw one cohort of users with NumPy. Times are in days from the campaign's start."""

from dataclasses import dataclass
from datetime import datetime, timezone

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.special import gamma

from pmta_spark.arrays import Floats, Ints
from pmta_spark.names import BASELINE, DAY_HOURS, DAY_SECONDS, MICROSECONDS
from pmta_spark.simulation.campaign import CONTROL, Campaign, Level

START = datetime(2025, 5, 1, tzinfo=timezone.utc)
COHORT_USERS = 25_000
_ORGANIC = -1


@dataclass(frozen=True)
class _Events:
    """Touches with their channel, or conversions with the channel that caused them."""

    user: Ints
    day: Floats
    channel: Ints

    def __getitem__(self, rows: np.ndarray) -> "_Events":
        return _Events(self.user[rows], self.day[rows], self.channel[rows])

    def __add__(self, other: "_Events") -> "_Events":
        return _Events(
            np.r_[self.user, other.user],
            np.r_[self.day, other.day],
            np.r_[self.channel, other.channel],
        )

    def earliest_per_user(self) -> "_Events":
        ordered = self[np.lexsort((self.day, self.user))]
        return ordered[np.diff(ordered.user, prepend=-1) != 0]


class Cohort:
    """Users who depend only on the seed and the cohort's number, so partitioning cannot matter."""

    def __init__(self, campaign: Campaign, seed: int, number: int) -> None:
        self._campaign = campaign
        self._random = np.random.default_rng([seed, number])
        self._first_user = number * COHORT_USERS
        self._size = min(COHORT_USERS, campaign.users - self._first_user)

        arrival = self._random.uniform(0, campaign.days, self._size)
        touches = self._planned_touches(arrival)
        first_touch = np.full(self._size, np.inf)
        np.minimum.at(first_touch, touches.user, touches.day)
        expiry = first_touch + self._id_lives()
        ads_end = np.minimum(expiry, campaign.days)
        log_end = np.minimum(expiry, campaign.days + campaign.follow_up_days)
        touches = touches[touches.day < ads_end[touches.user]]

        self._user_levels = self._draw_levels(campaign.user_features, self._size)
        self._levels = self._levels_of(touches)
        causes = self._triggers(touches) + self._organic(arrival, first_touch)
        purchases = causes[causes.day < log_end[causes.user]].earliest_per_user()
        converted_on = np.full(self._size, np.inf)
        converted_on[purchases.user] = purchases.day
        shown = touches.day <= converted_on[touches.user]

        emails = self._buyer_emails(purchases, ads_end)
        self._touches = touches[shown] + emails
        email_levels = self._levels_of(emails)
        self._levels = {
            name: np.r_[codes[shown], email_levels[name]] for name, codes in self._levels.items()
        }
        self._conversions = purchases + self._repeat_purchases(purchases, log_end)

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

    def _identify(self, events: _Events) -> dict[str, pa.Array]:
        tick = DAY_SECONDS if self._campaign.tick == "day" else 1
        seconds = (events.day * DAY_SECONDS // tick * tick + START.timestamp()).astype(np.int64)
        numbers = pa.array(events.user + self._first_user + 100_000_000).cast(pa.string())
        return {
            "user_id": pc.binary_join_element_wise("u", numbers, ""),
            "timestamp": pa.array(seconds * MICROSECONDS, pa.timestamp("us", "UTC")),
        }

    def _choose(self, shares: list[float], count: int) -> Ints:
        return self._random.choice(len(shares), count, p=np.divide(shares, sum(shares)))

    def _planned_touches(self, arrival: Floats) -> _Events:
        campaign = self._campaign
        dispersion, extra = campaign.touch_dispersion, campaign.touches_per_user - 1
        counts = 1 + self._random.negative_binomial(
            dispersion, dispersion / (dispersion + extra), self._size
        )
        user = np.repeat(np.arange(self._size), counts)
        day = arrival[user] + self._random.exponential(campaign.touch_spread_days, len(user))
        return _Events(user, day, self._choose([c.share for c in campaign.channels], len(user)))

    def _id_lives(self) -> Floats:
        mean, shape = self._campaign.id_life_days, self._campaign.id_life_shape
        if mean is None:
            return np.full(self._size, np.inf)
        return self._random.weibull(shape, self._size) * mean / float(gamma(1 + 1 / shape))

    def _draw_levels(self, features: dict[str, tuple[Level, ...]], count: int) -> dict[str, Ints]:
        return {
            name: self._choose([level.share for level in levels], count)
            for name, levels in features.items()
        }

    def _levels_of(self, touches: _Events) -> dict[str, Ints]:
        of_users = {name: codes[touches.user] for name, codes in self._user_levels.items()}
        return of_users | self._draw_levels(self._campaign.touch_features, len(touches.user))

    def _triggers(self, touches: _Events) -> _Events:
        campaign, random = self._campaign, self._random
        probability = np.array([c.trigger_probability for c in campaign.channels])[touches.channel]
        for name, levels in (campaign.user_features | campaign.touch_features).items():
            probability *= np.array([level.lift for level in levels])[self._levels[name]]
        causes = touches[random.random(len(probability)) < probability]

        count = len(causes.user)
        shape, scale = np.array([(c.shape, c.scale_hours) for c in campaign.channels]).T
        slow = (
            campaign.delay_stretch * scale[causes.channel] * random.weibull(shape[causes.channel])
        )
        quick = random.exponential(campaign.quick_mean_minutes / 60, count)
        delay = np.where(random.random(count) < campaign.quick_share, quick, slow) / DAY_HOURS
        triggered = _Events(causes.user, causes.day + delay, causes.channel)
        return triggered[delay <= campaign.trigger_limit_days]

    def _organic(self, arrival: Floats, first_touch: Floats) -> _Events:
        campaign, random, size = self._campaign, self._random, self._size
        with np.errstate(divide="ignore"):
            steady = first_touch + random.exponential(1, size) / campaign.organic_per_day
        intended = arrival + random.exponential(campaign.touch_spread_days, size)
        intended[random.random(size) >= campaign.intent_share] = np.inf
        return _Events(np.arange(size), np.minimum(steady, intended), np.full(size, _ORGANIC))

    def _repeat_purchases(self, purchases: _Events, log_end: Floats) -> _Events:
        days_left = log_end[purchases.user] - purchases.day
        counts = self._random.poisson(self._campaign.repeat_per_day * days_left)
        first = purchases[np.repeat(np.arange(len(counts)), counts)]
        day = self._random.uniform(first.day, log_end[first.user])
        return _Events(first.user, day, np.full(len(day), _ORGANIC))

    def _buyer_emails(self, purchases: _Events, ads_end: Floats) -> _Events:
        period = self._campaign.buyer_email_days
        if period is None:
            return purchases[np.arange(0)]
        days = purchases.day[:, None] + np.arange(period, self._campaign.days, period)
        buyer, email = np.nonzero(days < ads_end[purchases.user, None])
        control = [channel.name for channel in self._campaign.channels].index(CONTROL)
        return _Events(purchases.user[buyer], days[buyer, email], np.full(len(buyer), control))
