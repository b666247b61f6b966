"""Backtest the forecast models, and write the tables of docs/forecasting.md.

python benchmarks/forecasting.py [FOLDER OF REAL LOGS]
"""

import sys
import tempfile
from datetime import timedelta
from pathlib import Path

import pandas as pd
from evidence import ROOT, publish

import pmta_spark
from pmta_spark.settings.loading import read_config
from pmta_spark.simulation.drawing import START

SEED = 21
WINDOW = timedelta(days=30)
DELAYS = {
    "Weibull": {},
    "two speeds": {"quick_share": 0.4, "delay_stretch": 7},
    "log-normal": {"delay_curve": "lognormal", "delay_stretch": 2.3},
}
CRITEO_CLICKS_END = pd.Timestamp("2020-10-16")
CRITEO_CUTS = ("2020-10-05", "2020-10-10", "2020-10-16", "2020-10-23", "2020-10-30")


def example(name: str) -> dict:
    return read_config(str(ROOT / "conf" / "examples" / f"{name}.yaml"))


def simulated(spark, output: str, campaign: dict) -> dict[str, str]:
    drawn = pmta_spark.simulate(
        spark, "clicks", seed=SEED, rows=1_400_000, follow_up_days=31, **campaign
    )
    tables = [table.localCheckpoint() for table in drawn]
    settings = {"features.rate": ["os", "browser"], "as_of": START + timedelta(days=59)}
    board = pmta_spark.backtest(spark, *tables, output=output, settings=settings).to_pandas(
        "backtest"
    )

    clicks = tables[0].select("click_id", tables[0].timestamp.alias("clicked"))
    joined = tables[1].join(clicks, "click_id").toPandas()
    joined = joined[joined.timestamp - joined.clicked <= WINDOW]
    cut = joined.clicked.min() + timedelta(days=21)
    return {
        **{f"`{r.model}`": f"{r.mse:.5f}, {r.calibration:.1%}" for r in board.itertuples()},
        "Gap closed by `nbdfm`": f"{board.set_index('model').gap_closed['nbdfm']:.1%}",
        "Test conversions": f"{board.conversions[0]:,}",
        "Converting clicks that repeat": f"{(joined.click_id.value_counts() > 1).mean():.0%}",
        "Unseen in training": f"{(joined.timestamp[joined.clicked < cut] >= cut).mean():.0%}",
    }


def cdnow(spark, output: str, file: Path) -> pd.DataFrame:
    days = pd.read_csv(file, sep=r"\s+", dtype={"customer_id": str}, parse_dates=["date"])
    days = days.drop_duplicates(["customer_id", "date"])
    delay = (days.date - days.groupby("customer_id").date.transform("min")).dt.days
    actual, forecasts = delay.between(1, 365).groupby(days.customer_id).sum(), {}
    for model in ("nbdfm_paper", "nbdfm"):
        settings = example("cdnow") | {"as_of": "1997-10-01", "models": model}
        results = pmta_spark.forecast(spark, file, file, output=output, settings=settings)
        each = results.to_pandas("forecasts").set_index("click_id")
        forecasts |= {"Seen so far": each.observed, f"`{model}`": each.expected_total}
    return pd.DataFrame(
        {
            name: {
                "MSE": f"{((actual - f) ** 2).mean():.3f}",
                "Actual / forecast": f"{actual.sum() / f.sum():.1%}",
            }
            for name, f in forecasts.items()
        }
    ).T


def criteo(spark, output: str, file: Path) -> pd.DataFrame:
    sales, rows = pd.read_csv(file).query("time_delay_for_conversion >= 0"), {}
    for cut in CRITEO_CUTS:
        end = int(min(pd.Timestamp(cut), CRITEO_CLICKS_END).timestamp())
        settings = example("criteo_search_forecast") | {
            "as_of": cut,
            "clicks.where": f"click_timestamp < {end}",
        }
        results = pmta_spark.forecast(spark, file, file, output=output, settings=settings)
        (total,) = results.to_pandas("forecast_total").itertuples()
        rows[cut] = {
            "Seen so far": total.observed,
            "Forecast": f"{total.expected_total:.0f} "
            f"({total.total_low:.0f} to {total.total_high:.0f})",
            "Final": (sales.click_timestamp < end).sum(),
        }
    return pd.DataFrame(rows).T.rename_axis("Cut")


def main() -> None:
    spark = pmta_spark.start_session({"spark.driver.memory": "4g"})
    with tempfile.TemporaryDirectory() as output:
        if len(sys.argv) > 1:
            real = Path(sys.argv[1])
            publish("forecasting.md", "cdnow", cdnow(spark, output, real / "cdnow.txt"))
            publish(
                "forecasting.md", "criteo", criteo(spark, output, real / "criteo_search_clicks.csv")
            )
        columns = {name: simulated(spark, output, campaign) for name, campaign in DELAYS.items()}
        publish("forecasting.md", "simulated", pd.DataFrame(columns))


if __name__ == "__main__":
    main()
