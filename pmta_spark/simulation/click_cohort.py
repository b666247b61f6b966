"""Draw a campaign's touches as clicks that may each convert several times."""

import numpy as np

from pmta_spark.names import DAY_HOURS
from pmta_spark.simulation.campaign import Campaign
from pmta_spark.simulation.drawing import Drawing, Events


class ClickCohort(Drawing):
    """Each user clicks once, and the count of conversions is negative binomial."""

    key = "click_id"

    def __init__(self, campaign: Campaign, seed: int, number: int) -> None:
        super().__init__(campaign, seed, number)
        assert campaign.repeats is not None
        channel = self._choose([c.share for c in campaign.channels], self._size)
        self._touches = Events(
            np.arange(self._size), self._random.uniform(0, campaign.days, self._size), channel
        )
        self._levels = self._levels_of(self._touches)
        mean = campaign.repeats.lift * self._trigger_probability(self._touches)
        r = campaign.repeats.dispersion
        causes = self._touches[
            np.repeat(np.arange(self._size), self._random.negative_binomial(r, r / (r + mean)))
        ]
        day = causes.day + self._delay_hours(causes) / DAY_HOURS
        self._conversions = Events(causes.user, day, causes.channel)[
            day < campaign.days + campaign.follow_up_days
        ]
