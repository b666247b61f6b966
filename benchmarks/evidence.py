"""Score every model on simulated and real logs, and write the tables of docs/evidence.md.

python benchmarks/evidence.py [FOLDER OF REAL LOGS]
"""

import re
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

import pmta_spark
from pmta_spark.models.base import PredictingModel
from pmta_spark.models.registry import MODELS
from pmta_spark.names import BASELINE
from pmta_spark.settings.loading import read_config
from pmta_spark.simulation.campaign import CONTROL, VARIANTS
from pmta_spark.simulation.truth import misallocated, shares_beside_truth

ROOT = Path(__file__).parents[1]
SEEDS = range(21, 26)  # Kept out of all tuning.
EVALUATED = ("B", "lognormal", "hidden", "synergy", "targeted")
REAL_LOGS = {"criteo_search": "criteo_search_clicks.csv", "shop_visits": "shop_visits.csv"}
HORIZON_DAYS = 15
# The demo has no direct channel, so last_non_direct is last_touch there.
EVERY_MODEL = {"models": list(MODELS), "channels": {"direct": "Direct", "search": "Paid search"}}


def markdown(table: pd.DataFrame) -> str:
    rows = [[table.index.name or "", *table.columns], ["---"] * (table.shape[1] + 1)]
    rows += [
        [index, *row]
        for index, row in zip(
            table.index, table.astype(object).where(table.notna(), "").to_numpy(), strict=True
        )
    ]
    return "\n".join(f"| {' | '.join(map(str, row))} |" for row in rows)


def publish(page: str, name: str, table: pd.DataFrame) -> None:
    """Replace the table that follows `<!-- name -->`."""
    path, text = ROOT / "docs" / page, markdown(table)
    print(f"{name}\n{text}\n", flush=True)
    marker = f"<!-- {name} -->\n"
    path.write_text(re.sub(rf"{marker}(\|.*\n)*", lambda _: f"{marker}{text}\n", path.read_text()))


def credit_errors(spark, variant: str, seed: int, settings: dict) -> Iterator[dict]:
    tables = [t.localCheckpoint() for t in pmta_spark.simulate(spark, variant=variant, seed=seed)]
    with tempfile.TemporaryDirectory() as output:
        results = pmta_spark.run(
            spark, *tables, output=output, settings=settings, stages=["attribute"]
        )
        shares = shares_beside_truth(tables[1], results.to_pandas("channel_credit"))
    print(variant, seed, file=sys.stderr)
    of_ads = shares.drop(BASELINE, errors="ignore")
    errors = {"all": misallocated(shares), "ads": misallocated(of_ads / of_ads.sum())}
    figures = pd.DataFrame(errors | {"control": shares.loc[CONTROL]}).dropna()
    yield from figures.assign(variant=variant).rename_axis("model").reset_index().to_dict("records")


def prediction_scores(spark, tables, settings: dict) -> pd.DataFrame:
    settings = settings | {"horizon_days": HORIZON_DAYS, "evaluate.delay_curves": False}
    with tempfile.TemporaryDirectory() as output:
        results = pmta_spark.run(
            spark, *tables, output=output, settings=settings, stages=["evaluate"]
        )
        figures = results.to_pandas("evaluation").set_index(["metric", "model"])
    auc, loss = figures.loc["auc"], figures.loc["log_loss"][["value", "sd"]] * 1_000
    return pd.DataFrame(
        {
            "AUC": auc.value.map("{:.3f}".format),
            "log-loss × 1,000": loss.value.map("{:.2f}".format) + loss.sd.map(" ± {:.2f}".format),
            "actual / predicted": figures.loc["calibration"].value.dropna().map("{:.2f}".format),
            "actual / ongoing": figures.value.get("calibration_ongoing", pd.Series()).map(
                "{:.2f}".format
            ),
        }
    )


def models_for(variant: str, seed: int) -> dict:
    """Every model on the first seed. On all five, they would take most of an hour."""
    if seed == SEEDS[0]:
        return EVERY_MODEL
    rules = [name for name, model in MODELS.items() if not issubclass(model, PredictingModel)]
    return EVERY_MODEL | {"models": ["pmta", *rules]} if variant in "ABCD" else {}


def main() -> None:
    spark = pmta_spark.start_session({"spark.driver.memory": "4g"})
    errors = pd.DataFrame(
        row
        for variant in VARIANTS
        for seed in (SEEDS if len(variant) == 1 else SEEDS[:1])
        for row in credit_errors(spark, variant, seed, models_for(variant, seed))
    )
    means = errors.groupby(["variant", "model"], sort=False).mean()
    own = means.xs("pmta", level="model")
    summary = {
        "pmta": own["all"],
        "of which Control": own["control"],
        "last_touch": means.xs("last_touch", level="model")["all"],
    }
    publish("evidence.md", "pmta", pd.DataFrame(summary).map("{:.2%}".format).T)

    scores = {}
    for variant in EVALUATED:
        tables = [
            t.localCheckpoint() for t in pmta_spark.simulate(spark, variant=variant, seed=SEEDS[0])
        ]
        scores[variant] = prediction_scores(spark, tables, {})
    for example, file in REAL_LOGS.items() if len(sys.argv) > 1 else ():
        settings = read_config(str(ROOT / "conf" / "examples" / f"{example}.yaml"))
        tables = [Path(sys.argv[1]) / file] * 2
        scores[example] = prediction_scores(spark, tables, settings | {"max_rejected_share": 0.05})

    credit = means["ads"].unstack("model").loc[list(VARIANTS)].map("{:.1%}".format)
    rows = {f"misallocated: {variant}": row for variant, row in credit.iterrows()}
    for figure in next(iter(scores.values())):
        rows |= {f"{figure}: {log}": table[figure] for log, table in scores.items()}
    publish("evidence.md", "models", pd.DataFrame(rows).reindex(list(MODELS)).T)


if __name__ == "__main__":
    main()
