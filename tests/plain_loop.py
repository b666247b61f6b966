"""PMTA as a slow loop over raw events, sharing no code with the product.

Events are (user, hours, channel), with no channel for a conversion. Hours are whole ticks of 1.
"""

from collections import defaultdict
from math import exp, inf, log


class PlainLoop:
    def __init__(self, events, values, as_of, lookback, max_touches, observed_from=-inf):
        self.values = values
        self.log_likelihood, self.credit, self.open_paths = 0.0, defaultdict(float), {}
        self.as_of, self.lookback, self.observed_from = as_of, lookback, observed_from
        by_user = defaultdict(list)
        for user, hours, channel in events:
            by_user[user].append((hours, channel is None, channel or ""))
        for user, history in by_user.items():
            self._follow(user, sorted(history), max_touches)

    def touch_hazard(self, channel, delay):
        v, delay = self.values[channel], min(max(delay, 0), self.lookback)
        slow = 1 - exp(-((delay / v["scale"]) ** v["shape"]))
        quick = 1 - exp(-((delay / v["quick_scale"]) ** v["quick_shape"]))
        return -log(1 - v["rate"] * ((1 - v["quick_share"]) * slow + v["quick_share"] * quick))

    def baseline_hazard(self, state, gap):
        v = self.values[state]
        return v["baseline"] * v["fade"] * log(1 + max(gap, 0) / v["fade"])

    def hazards(self, touches, latest, state, start, end):
        """By cause, between two moments. An event is in the middle of its tick."""
        found = defaultdict(float)
        for time, channel in touches:
            found[channel] += self.touch_hazard(channel, end - time - 0.5)
            found[channel] -= self.touch_hazard(channel, start - time - 0.5)
        found["(baseline)"] = self.baseline_hazard(state, end - latest - 0.5)
        found["(baseline)"] -= self.baseline_hazard(state, start - latest - 0.5)
        return found

    def probability(self, user, horizon):
        ahead = self.hazards(*self.open_paths[user], self.as_of, self.as_of + horizon)
        return 1 - exp(-sum(ahead.values()))

    def _wait(self, hazard, cause, since, until):
        unseen = min(self.observed_from, until)
        self.log_likelihood -= hazard(cause, until - since - 0.5) - hazard(
            cause, unseen - since - 0.5
        )

    def _follow(self, user, history, max_touches):
        # Waiting ends in the middle of a touch's tick, and at the start of a conversion's.
        ends = [time + 0.5 * (not is_conversion) for time, is_conversion, _ in history] + [
            self.as_of
        ]
        touches, latest, state = [], None, (False, False)
        for i, (time, is_conversion, channel) in enumerate(history):
            if is_conversion:
                self._convert(touches, latest, state, time)
                touches = []
            else:
                touches = [*touches, (time, channel)][-max_touches:]
                path_end = next((t for t, converts, _ in history[i:] if converts), self.as_of)
                pushed_out = ends[min(i + max_touches, len(history))]
                self._wait(self.touch_hazard, channel, time, min(path_end, pushed_out))
            latest, state = time, (state[0] or is_conversion, i == 0)
            self._wait(self.baseline_hazard, state, time, ends[i + 1])
        if self.as_of - latest <= self.lookback:
            self.open_paths[user] = touches, latest, state

    def _convert(self, touches, latest, state, time):
        if latest is not None:
            causes = self.hazards(touches, latest, state, time, time + 1)
            if time >= self.observed_from:
                self.log_likelihood += log(1 - exp(-sum(causes.values())))
        if any(time - touched <= self.lookback for touched, _ in touches):
            # Credit looks no further back than the lookback to see whether the id is new.
            is_new = not state[0] and not any(time - t <= self.lookback for t, _ in touches[:-1])
            causes = self.hazards(touches, latest, (state[0], is_new), time, time + 1)
            for cause, hazard in causes.items():
                self.credit[cause] += hazard / sum(causes.values())
        else:
            self.credit["(no touch)"] += 1
