"""What a simulated campaign is: its channels, its users' habits, and the named presets."""

from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

from pmta_spark.names import DAY_HOURS

CONTROL = "Control"


@dataclass(frozen=True)
class Channel:
    name: str
    share: float
    trigger_probability: float
    shape: float
    scale_hours: float
    traits: dict[str, str] = field(default_factory=dict)
    """Columns that the channel fixes, such as its site."""
    cost_per_touch: float = 0.01


@dataclass(frozen=True)
class Level:
    """One value of a feature, and the factor by which it multiplies the trigger probability."""

    name: str
    share: float
    lift: float


@dataclass(frozen=True)
class Repeats:
    """A click's conversions are negative binomial, with mean `lift` × its trigger probability."""

    lift: float = 16
    dispersion: float = 0.26


@dataclass(frozen=True)
class Campaign:
    channels: tuple[Channel, ...]
    user_features: dict[str, tuple[Level, ...]] = field(default_factory=dict)
    touch_features: dict[str, tuple[Level, ...]] = field(default_factory=dict)
    users: int = 200_000
    days: int = 61
    follow_up_days: int = 0
    """Conversions go on for this long after the ads stop."""
    touches_per_user: float = 10
    touch_dispersion: float = 1.5
    touch_spread_days: float = 5
    trigger_limit_days: float = 30
    organic_per_day: float = 0.0004
    intent_share: float = 0
    """Users who convert unprompted, at a time drawn like a touch's."""
    quick_share: float = 0
    quick_mean_minutes: float = 5
    delay_stretch: float = 1
    repeat_per_day: float = 0
    buyer_email_days: float | None = None
    """Buyers get a Control touch this often."""
    id_life_days: float | None = None
    id_life_shape: float = 1
    delay_curve: Literal["weibull", "lognormal"] = "weibull"
    """A log-normal has the same mean and spread of log delay as the channel's Weibull."""
    hidden_spread: float = 0
    """The variance of a factor, with mean 1 and not in the log, on all of a user's chances."""
    synergy: float = 1
    """The factor on a touch that follows another channel's within a day."""
    targeted_touches: float = 0
    """Control touches shown to each user who is about to convert unprompted."""
    companions: dict[str, str] = field(default_factory=dict)
    """Most touches of each key's channel are followed within hours by one of its value's."""
    scales: dict[str, float] = field(default_factory=dict)
    """Factors on the number of some channels' touches. Organic conversions go on as before."""
    repeats: Repeats | None = None
    """If set, each user is one click, which may convert several times."""
    tick: Literal["second", "day"] = "second"

    def lifted(self, factor: float) -> "Campaign":
        """With every conversion rate multiplied."""
        channels = tuple(
            replace(c, trigger_probability=c.trigger_probability * factor) for c in self.channels
        )
        return replace(self, channels=channels, organic_per_day=self.organic_per_day * factor)

    def with_rows(self, rows: int) -> "Campaign":
        """The same campaign, with enough users for about this many exposures."""
        if self.repeats is not None:
            return replace(self, users=rows)
        spread = self.touch_spread_days / self.days
        share_before_the_end = 1 + spread * np.expm1(-1 / spread)
        users = rows / (self.touches_per_user * share_before_the_end)
        return replace(self, users=max(round(users), 1))


_EXPIRING_IDS = {"id_life_days": 14, "organic_per_day": 0.0008}

VARIANTS: dict[str, dict[str, Any]] = {
    "A": {"organic_per_day": 0},
    "B": {},
    "C": {"quick_share": 0.4, "delay_stretch": 2},
    "D": {"repeat_per_day": 0.01, "buyer_email_days": 7},
    "E": _EXPIRING_IDS,
    "F": {"organic_per_day": 0.0001, "intent_share": 0.012},
    "G": {"tick": "day"},
    "H": _EXPIRING_IDS | {"id_life_shape": 0.5},
    # Campaigns that break PMTA's assumptions.
    "lognormal": {"delay_curve": "lognormal"},
    "hidden": {"hidden_spread": 2},
    "synergy": {"synergy": 2},
    "targeted": {"organic_per_day": 0.0001, "intent_share": 0.012, "targeted_touches": 2},
}


def demo() -> Campaign:
    """Six channels, one of which does nothing."""
    return Campaign(
        channels=(
            Channel("Display", 0.40, 0.0015, 0.8, 100, cost_per_touch=0.06),
            Channel("Video", 0.12, 0.009, 0.9, 180, cost_per_touch=0.25),
            Channel("Social", 0.18, 0.005, 0.7, 48, cost_per_touch=0.1),
            Channel("Paid search", 0.06, 0.025, 0.5, 6, cost_per_touch=0.4),
            Channel("Email", 0.06, 0.012, 0.6, 30, cost_per_touch=0.12),
            Channel(CONTROL, 0.18, 0, 1, DAY_HOURS, cost_per_touch=0.05),
        )
    )


def paper() -> Campaign:
    """The dimensions of the PMTA paper's log, with 1% of users converting."""
    channels, sites, forms = 2_498, 72, 40
    random = np.random.default_rng(channels)  # The channels are the preset's, whatever the seed.
    sizes = 1 / np.arange(1, channels + 1)
    site, form = random.integers(sites, size=channels), random.integers(forms, size=channels)
    log_lift = (
        random.normal(0, 0.6, channels)
        + random.normal(0, 0.4, sites)[site]
        + random.normal(0, 0.3, forms)[form]
    )
    shares = sizes / sizes.sum()
    probabilities = 0.00034 * np.exp(log_lift) / (shares @ np.exp(log_lift))
    shapes = random.lognormal(np.log(0.7), 0.2, channels)
    scales = random.lognormal(np.log(48), 0.8, channels)
    return Campaign(
        channels=tuple(
            Channel(
                f"channel-{k:04}",
                shares[k],
                probabilities[k],
                shapes[k],
                scales[k],
                {"site": f"site-{site[k]:02}", "form": f"form-{form[k]:02}"},
            )
            for k in range(channels)
        ),
        user_features={
            "os": (
                Level("Windows", 0.5, 1.0),
                Level("Android", 0.25, 0.7),
                Level("iOS", 0.15, 1.3),
                Level("macOS", 0.1, 1.4),
            ),
            "browser": (
                Level("Chrome", 0.5, 1.0),
                Level("Safari", 0.2, 1.2),
                Level("Edge", 0.15, 0.9),
                Level("Firefox", 0.1, 0.9),
                Level("Opera", 0.05, 0.7),
            ),
        },
        touch_features={"kind": (Level("view", 0.98, 1.0), Level("click", 0.02, 12.0))},
        touches_per_user=23,  # 21 of them fall before the log ends.
        organic_per_day=0.00006,
    )


def clicks() -> Campaign:
    """The demo's channels, with the paper's features, as clicks that convert repeatedly."""
    return replace(
        demo(),
        user_features=paper().user_features,
        users=2_000_000,
        days=28,
        delay_stretch=2,
        repeats=Repeats(),
    )


PRESETS = {"demo": demo, "paper": paper, "clicks": clicks}
