"""Draw one cohort of users, with the true cause of each conversion."""

import numpy as np
from scipy.special import gamma

from pmta_spark.arrays import Floats, Ints
from pmta_spark.names import DAY_HOURS
from pmta_spark.simulation.campaign import CONTROL, Campaign
from pmta_spark.simulation.drawing import ORGANIC, Drawing, Events

_NO_EVENTS = Events(np.arange(0), np.zeros(0), np.arange(0))
_ACCOMPANIED_SHARE, _COMPANION_HOURS = 0.8, 2


class Cohort(Drawing):
    """Users who see ads until they convert."""

    key = "user_id"

    def __init__(self, campaign: Campaign, seed: int, number: int) -> None:
        super().__init__(campaign, seed, number)
        arrival = self._random.uniform(0, campaign.days, self._size)
        self._keenness = self._hidden_factors()
        intended = self._intended_purchases(arrival)
        touches = self._planned_touches(arrival) + self._targeted_touches(intended)
        touches += self._companions(touches)
        first_touch = np.full(self._size, np.inf)
        np.minimum.at(first_touch, touches.user, touches.day)
        expiry = first_touch + self._id_lives()
        ads_end = np.minimum(expiry, campaign.days)
        log_end = np.minimum(expiry, campaign.days + campaign.follow_up_days)
        touches = self._scaled(touches[touches.day < ads_end[touches.user]])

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

    def _planned_touches(self, arrival: Floats) -> Events:
        campaign = self._campaign
        dispersion, extra = campaign.touch_dispersion, campaign.touches_per_user - 1
        counts = 1 + self._random.negative_binomial(
            dispersion, dispersion / (dispersion + extra), self._size
        )
        user = np.repeat(np.arange(self._size), counts)
        day = arrival[user] + self._random.exponential(campaign.touch_spread_days, len(user))
        return Events(user, day, self._choose([c.share for c in campaign.channels], len(user)))

    def _companions(self, touches: Events) -> Events:
        followers = _NO_EVENTS
        for leader, follower in self._campaign.companions.items():
            led = touches[touches.channel == self._number_of(leader)]
            led = led[self._random.random(len(led.day)) < _ACCOMPANIED_SHARE]
            day = led.day + self._random.exponential(_COMPANION_HOURS / DAY_HOURS, len(led.day))
            followers += Events(led.user, day, np.full(len(day), self._number_of(follower)))
        return followers

    def _scaled(self, touches: Events) -> Events:
        if not self._campaign.scales:
            return touches
        scales = np.array([self._campaign.scales.get(c.name, 1) for c in self._campaign.channels])
        copies = (scales[touches.channel] + self._random.random(len(touches.day))).astype(int)
        return touches[np.repeat(np.arange(len(copies)), copies)]

    def _id_lives(self) -> Floats:
        mean, shape = self._campaign.id_life_days, self._campaign.id_life_shape
        if mean is None:
            return np.full(self._size, np.inf)
        return self._random.weibull(shape, self._size) * mean / float(gamma(1 + 1 / shape))

    def _triggers(self, touches: Events) -> Events:
        probability = self._trigger_probability(touches)
        probability *= self._keenness[touches.user] * self._synergy(touches)
        causes = touches[self._random.random(len(probability)) < probability]
        delay = self._delay_hours(causes) / DAY_HOURS
        triggered = Events(causes.user, causes.day + delay, causes.channel)
        return triggered[delay <= self._campaign.trigger_limit_days]

    def _hidden_factors(self) -> Floats:
        spread = self._campaign.hidden_spread
        return self._random.gamma(1 / spread, spread, self._size) if spread else np.ones(self._size)

    def _synergy(self, touches: Events) -> Floats:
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

    def _targeted_touches(self, intended: Floats) -> Events:
        if not self._campaign.targeted_touches:
            return _NO_EVENTS
        counts = self._random.poisson(self._campaign.targeted_touches * np.isfinite(intended))
        user = np.repeat(np.arange(self._size), counts)
        day = intended[user] - self._random.exponential(1, len(user))
        return self._control_touches(user, day)[day >= 0]

    def _organic(self, intended: Floats, first_touch: Floats) -> Events:
        size, rate = self._size, self._campaign.organic_per_day * self._keenness
        with np.errstate(divide="ignore", over="ignore"):
            steady = first_touch + self._random.exponential(1, size) / rate
        return Events(np.arange(size), np.minimum(steady, intended), np.full(size, ORGANIC))

    def _repeat_purchases(self, purchases: Events, log_end: Floats) -> Events:
        days_left = log_end[purchases.user] - purchases.day
        counts = self._random.poisson(self._campaign.repeat_per_day * days_left)
        first = purchases[np.repeat(np.arange(len(counts)), counts)]
        day = self._random.uniform(first.day, log_end[first.user])
        return Events(first.user, day, np.full(len(day), ORGANIC))

    def _buyer_emails(self, purchases: Events, ads_end: Floats) -> Events:
        period = self._campaign.buyer_email_days
        if period is None:
            return _NO_EVENTS
        days = purchases.day[:, None] + np.arange(period, self._campaign.days, period)
        buyer, email = np.nonzero(days < ads_end[purchases.user, None])
        return self._control_touches(purchases.user[buyer], days[buyer, email])

    def _control_touches(self, user: Ints, day: Floats) -> Events:
        return Events(user, day, np.full(len(user), self._number_of(CONTROL)))

    def _number_of(self, name: str) -> int:
        return [channel.name for channel in self._campaign.channels].index(name)
