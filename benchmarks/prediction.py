"""Stop the demo campaign's ads, and compare predictions with the conversions that follow.

python benchmarks/prediction.py
"""

import tempfile
from datetime import timedelta

import numpy as np
import pandas as pd
from scipy.special import logit
from scipy.stats import mannwhitneyu

import pmta_spark
from pmta_spark.likelihood.layout import Effect, Layout, Parameters, Predictor
from pmta_spark.models.pmta import Pmta
from pmta_spark.names import DAY_HOURS
from pmta_spark.paths.features import Category, Features
from pmta_spark.paths.table import Paths
from pmta_spark.paths.timeline import Timeline
from pmta_spark.simulation.campaign import Campaign, demo
from pmta_spark.simulation.drawing import START

SEEDS = range(21, 26)
HORIZON_DAYS = [7, 15, 30]
LOG_OF_ZERO = -35.0


def true_model(campaign: Campaign) -> Pmta:
    channels = campaign.channels
    by_channel = {"channel": len(channels) + 1}
    rates = logit([channel.trigger_probability for channel in channels]).clip(LOG_OF_ZERO)
    truth = {
        "rate": ("logit", by_channel, [0, *rates]),
        "shape": ("log", by_channel, [0, *np.log([c.shape for c in channels])]),
        "scale": ("log", by_channel, [0, *np.log([c.scale_hours for c in channels])]),
        "baseline": (
            "log",
            {"is_buyer": 2},
            [np.log(campaign.organic_per_day / DAY_HOURS), LOG_OF_ZERO],
        ),
        "fade": ("log", {}, [-LOG_OF_ZERO]),
    }
    layout = Layout(
        {k: Predictor(link, (Effect(levels, 1),)) for k, (link, levels, _) in truth.items()}
    )
    vector = np.concatenate([values for _, _, values in truth.values()])
    features = Features({"channel": Category([c.name for c in channels], len(channels))})
    return Pmta(features=features, parameters=Parameters(layout, vector), channels={})


def auc(scores: pd.Series, converted: pd.Series) -> float:
    wins = mannwhitneyu(scores[converted], scores[~converted]).statistic
    return wins / converted.sum() / (~converted).sum()


def main() -> None:
    spark, campaign, rows = pmta_spark.start_session(), demo(), []
    as_of = START + timedelta(days=campaign.days)
    for seed in SEEDS:
        tables = pmta_spark.simulate(spark, seed=seed, follow_up_days=max(HORIZON_DAYS))
        with tempfile.TemporaryDirectory() as output:
            settings = {"as_of": as_of, "horizon_days": HORIZON_DAYS, "models": "pmta"}
            results = pmta_spark.run(spark, *tables, output=output, settings=settings)
            timeline = Timeline.from_json(results.stages["sessionize"].details["timeline"])
            paths = Paths(results.to_spark(spark, "paths"), timeline)
            best = true_model(campaign).predict(paths, HORIZON_DAYS).toPandas()
            both = results.to_pandas("predictions").merge(
                best, on=["user_id", "horizon_days"], suffixes=("", "_true")
            )
        later = tables[1].selectExpr("user_id", "unix_seconds(timestamp) AS seconds").toPandas()
        later["days"] = (later.seconds - as_of.timestamp()) / timedelta(days=1).total_seconds()
        for days, users in both.groupby("horizon_days"):
            converted = users.user_id.isin(later.user_id[later.days.between(0, days, "left")])
            rows.append(
                {
                    "days": days,
                    "predicted": users.probability.sum(),
                    "followed": converted.sum(),
                    "auc": auc(users.probability, converted),
                    "true_auc": auc(users.probability_true, converted),
                }
            )
    each = pd.DataFrame(rows)
    each["excess"] = each.followed - each.predicted
    print(each.round(3).to_string(index=False))
    # Over seeds, since the fitted parameters vary as well as the conversions that follow.
    by_days = each.groupby("days")
    print(by_days.mean().assign(standard_error=by_days.excess.sem()).round(3).to_string())


if __name__ == "__main__":
    main()
