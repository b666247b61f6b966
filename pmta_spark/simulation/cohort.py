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


_NO_EVENTS = _Events(np.arange(0), np.zeros(0), np.arange(0))


class Cohort:
    """Users who depend only on the seed and the cohort's number, so partitioning cannot matter."""

    def __init__(self, campaign: Campaign, seed: int, number: int) -> None:
        self._campaign = campaign
        self._random = np.random.default_rng([seed, number])
        self._first_user = number * COHORT_USERS
        self._size = min(COHORT_USERS, campaign.users - self._first_user)

        arrival = self._random.uniform(0, campaign.days, self._size)
        self._keenness = self._hidden_factors()
        intended = self._intended_purchases(arrival)
        touches = self._planned_touches(arrival) + self._targeted_touches(intended)
        first_touch = np.full(self._size, np.inf)
        np.minimum.at(first_touch, touches.user, touches.day)
        expiry = first_touch + self._id_lives()
        ads_end = np.minimum(expiry, campaign.days)
        log_end = np.minimum(expiry, campaign.days + campaign.follow_up_days)
        touches = touches[touches.day < ads_end[touches.user]]

        self._user_levels = self._draw_levels(campaign.user_features, self._size)
        self._levels = self._levels_of(touches)
        causes = self._triggers(touches) + self._organic(intended, first_touch)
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
        probability *= self._keenness[touches.user] * self._synergy(touches)
        causes = touches[random.random(len(probability)) < probability]

        count = len(causes.user)
        shape, scale = np.array([(c.shape, c.scale_hours) for c in campaign.channels]).T
        slow = (
            campaign.delay_stretch
            * scale[causes.channel]
            * self._unit_delays(shape[causes.channel])
        )
        quick = random.exponential(campaign.quick_mean_minutes / 60, count)
        delay = np.where(random.random(count) < campaign.quick_share, quick, slow) / DAY_HOURS
        triggered = _Events(causes.user, causes.day + delay, causes.channel)
        return triggered[delay <= campaign.trigger_limit_days]

    def _unit_delays(self, shape: Floats) -> Floats:
        if self._campaign.delay_curve == "weibull":
            return self._random.weibull(shape)
        return self._random.lognormal(-np.euler_gamma / shape, np.pi / np.sqrt(6) / shape)

    def _hidden_factors(self) -> Floats:
        spread = self._campaign.hidden_spread
        return self._random.gamma(1 / spread, spread, self._size) if spread else np.ones(self._size)

    def _synergy(self, touches: _Events) -> Floats:
        factor = np.ones(len(touches.user))
        if self._campaign.synergy != 1:
            order = np.lexsort((touches.day, touches.user))
            ordered = touches[order]
            is_near = (np.diff(ordered.user) == 0) & (np.diff(ordered.day) < 1)
            factor[order[1:][is_near & (np.diff(ordered.channel) != 0)]] = self._campaign.synergy
        return factor

    def _intended_purchases(self, arrival: Floats) -> Floats:
        days = arrival + self._random.exponential(self._campaign.touch_spread_days, self._size)
        return np.where(self._random.random(self._size) < self._campaign.intent_share, days, np.inf)

    def _targeted_touches(self, intended: Floats) -> _Events:
        if not self._campaign.targeted_touches:
            return _NO_EVENTS
        counts = self._random.poisson(self._campaign.targeted_touches * np.isfinite(intended))
        user = np.repeat(np.arange(self._size), counts)
        day = intended[user] - self._random.exponential(1, len(user))
        return self._control_touches(user, day)[day >= 0]

    def _organic(self, intended: Floats, first_touch: Floats) -> _Events:
        size, rate = self._size, self._campaign.organic_per_day * self._keenness
        with np.errstate(divide="ignore", over="ignore"):
            steady = first_touch + self._random.exponential(1, size) / rate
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
            return _NO_EVENTS
        days = purchases.day[:, None] + np.arange(period, self._campaign.days, period)
        buyer, email = np.nonzero(days < ads_end[purchases.user, None])
        return self._control_touches(purchases.user[buyer], days[buyer, email])

    def _control_touches(self, user: Ints, day: Floats) -> _Events:
        control = [channel.name for channel in self._campaign.channels].index(CONTROL)
        return _Events(user, day, np.full(len(user), control))
