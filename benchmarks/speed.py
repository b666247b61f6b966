"""`make bench`: time every job beside its yardsticks, and print Markdown tables.

    python -m benchmarks.speed [PART ...] [--folder DIR] [--seed S]

Each part is a method of `Bench`. Two run only if named: `paper_size` takes 80 minutes and 55 GB
of disk, and `peers` needs other packages.
"""

import argparse
import json
import os
import re
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

import pmta_spark
from benchmarks.bench_logs import Log
from benchmarks.measure import Cost, measure, shuffled_bytes
from pmta_spark.models.registry import MODELS
from pmta_spark.names import ORGANIC_LABELS
from pmta_spark.settings.loading import parse_assignment
from pmta_spark.simulation.truth import misallocated, shares_of_causes

ROOT = Path(__file__).parents[1]
MILLION, GIGABYTE = 10**6, 10**9
FEATURES = {"paper": "[site, form, os, browser]", "demo": "[]", "clicks": "[os, browser]"}
PARTS = ("headline", "scaling", "small", "shapes", "models", "passes", "forecast")
_API_CALL = """
import logging, pmta_spark
logging.basicConfig()
logging.getLogger("pmta_spark").setLevel("INFO")
pmta_spark.run(pmta_spark.start_session({spark!r}), settings={settings!r})
"""
_INTERFACES = ("command line", "spark-submit", "Python API")
_PEER_SECONDS = 120
Rows = Iterator[dict[str, object]]


@dataclass(frozen=True)
class Bench:
    folder: Path
    seed: int
    peers_python: str

    def headline(self) -> Rows:
        log = Log("paper", 20 * MILLION)
        scan, mllib = self._yardstick("scan", log), self._yardstick("mllib", log)
        yield from (scan, mllib)
        for engine in ("driver", "spark"):
            row = self._run(f"pmta, {engine} engine", log, f"fit.engine={engine}")
            yield row | {
                "times MLlib's speed": mllib["seconds"] / row["seconds"],
                "scans": row["seconds"] / scan["seconds"],
            }

    def scaling(self) -> Rows:
        for log in (Log("paper", 10 * MILLION), Log("paper", 100 * MILLION)):
            row = self._run(log.name, log)
            yield row | {"scans": row["seconds"] / self._yardstick("scan", log)["seconds"]}

    def paper_size(self) -> Rows:
        log = Log("paper", 1_240 * MILLION)
        yield self._run(log.name, log, "fit.engine=spark")

    def small(self) -> Rows:
        """Medians of three rounds, since times this short vary by a fifth."""
        log, rows = Log("paper", 100_000), []
        for _ in range(3):
            rows.append(self._yardstick("start", log))
            rows += (self._run(name, log, interface=name) for name in _INTERFACES)
        medians = pd.DataFrame(rows).groupby("job", sort=False).median(numeric_only=True)
        medians["start-ups"] = medians.seconds / medians.seconds["start"]
        yield from medians.reset_index().to_dict("records")

    def shapes(self) -> Rows:
        rows = 5 * MILLION
        logs = {
            "2,498 channels, 1% convert": Log("paper", rows),
            "0.01% convert": Log("paper", rows, lift=0.01),
            "10% convert": Log("paper", rows, lift=10),
            "CSV": Log("paper", rows, format="csv"),
            "one id has half the rows": Log("paper", rows, has_bot=True),
            "6 channels, no features": Log("demo", rows),
        }
        yield from (self._run(name, log) for name, log in logs.items())
        for interface in _INTERFACES[1:]:
            yield self._run(f"2,498 channels, {interface}", Log("paper", rows), interface=interface)

    def models(self) -> Rows:
        log, named = (
            Log("demo", 5 * MILLION),
            ["channels.direct=Email", "channels.search=Paid search"],
        )
        with tempfile.TemporaryDirectory(dir=self.folder) as output:
            self._command("run", log, output, [f"models={','.join(MODELS)}", *named])
            fits = pmta_spark.open_results(output).stages["fit"].seconds
            yield from ({"job": f"fit {name}", "seconds": fits[name]} for name in MODELS)
            for command in ("evaluate", "report"):
                yield _row(f"pmta {command}", self._command(command, log, output, ["models=pmta"]))

    def passes(self) -> Rows:
        """A likelihood pass on the Spark engine, with no folding."""
        log = Log("paper", 20 * MILLION)
        row = self._run("unfolded", log, "fit.engine=spark", "fit.fold=false")
        yield row | {"scans a pass": row["a pass"] / self._yardstick("scan", log)["seconds"]}

    def forecast(self) -> Rows:
        log = Log("clicks", 20 * MILLION)
        yield (mllib := self._yardstick("poisson", log))
        with tempfile.TemporaryDirectory(dir=self.folder) as output:
            cost = self._command("forecast", log, output, [])
        yield _row("pmta forecast", cost) | {"times MLlib's speed": mllib["seconds"] / cost.seconds}

    def peers(self) -> Rows:
        """First-order Markov, the best model that all three have."""
        for log in (Log("demo", 100_000), Log("demo", 5 * MILLION), Log("paper", 5 * MILLION)):
            home = log.written(self.folder, self.seed)
            for peer in ("channel_attribution", "marketing_attribution_models"):
                cost = measure(
                    [self.peers_python, ROOT / "benchmarks/peers.py", peer, home],
                    self.folder,
                    _PEER_SECONDS,
                )
                row = {"log": log.name} | _row(peer, cost)
                if cost.seconds >= _PEER_SECONDS:
                    row["seconds"] = f"over {_PEER_SECONDS}"
                else:
                    credit = pd.Series(json.loads(cost.output.splitlines()[-1]), name="conversions")
                    table = credit.rename_axis("channel").reset_index().assign(model=peer)
                    row["misallocated %"] = self._misallocated(log, table)
                yield row
            for model in ("markov", "pmta"):
                with tempfile.TemporaryDirectory(dir=self.folder) as output:
                    cost = self._command("attribute", log, output, [f"models={model}"])
                    credit = pmta_spark.open_results(output).to_pandas("channel_credit")
                yield (
                    {"log": log.name}
                    | _row(model, cost)
                    | {"misallocated %": self._misallocated(log, credit)}
                )

    def _causes(self, log: Log) -> pd.Series:
        conversions = log.written(self.folder, self.seed) / "conversions"
        return pd.read_parquet(conversions, columns=["true_channel"]).true_channel.value_counts()

    def _misallocated(self, log: Log, credit: pd.DataFrame) -> float:
        return 100 * misallocated(shares_of_causes(self._causes(log), credit)).item()

    def _yardstick(self, name: str, log: Log) -> dict:
        """A scan is timed warm, and the others as whole processes."""
        home = log.written(self.folder, self.seed)
        cost = measure([sys.executable, ROOT / "benchmarks/yardsticks.py", name, home], self.folder)
        steps = json.loads(next(line for line in cost.output.splitlines() if line.startswith("{")))
        return (
            {"job": name, "seconds": steps["scan"]} if name == "scan" else _row(name, cost) | steps
        )

    def _run(self, name: str, log: Log, *settings: str, interface: str = "command line") -> dict:
        with tempfile.TemporaryDirectory(dir=self.folder) as output:
            cost = self._command("run", log, output, ["models=pmta", *settings], interface)
            results, shuffled = (
                pmta_spark.open_results(output),
                shuffled_bytes(Path(output, "events")),
            )
            stages, credit = results.stages, results.to_pandas("channel_credit")
        fit = stages["fit"].details["models"]["pmta"]
        row = _row(name, cost) | {stage: made.seconds["total"] for stage, made in stages.items()}
        row |= {
            "passes": fit["passes"],
            "a pass": float(re.findall(r"([\d.]+) s a pass", cost.output)[0]),
            "shuffle GB": shuffled / GIGABYTE,
        }
        if log.format == "parquet":
            judged = credit[~credit.too_little_data & ~credit.channel.isin(ORGANIC_LABELS)]
            truth = judged.channel.map(self._causes(log)).fillna(0)
            is_covered = truth.between(judged.conversions_low, judged.conversions_high)
            row["misallocated %"] = self._misallocated(log, credit)
            row["intervals that cover"] = f"{is_covered.sum()} of {len(judged)}"
        return row

    def _command(
        self, command: str, log: Log, output: str, more: list[str], interface: str = "command line"
    ) -> Cost:
        home, events = log.written(self.folder, self.seed), Path(output, "events")
        events.mkdir(exist_ok=True)
        tables = {"conversions": "conversions"}
        tables |= (
            {"clicks": "exposures"}
            if command == "forecast"
            else {n: n for n in ("exposures", "spend")}
        )
        settings = [
            f"output={output}",
            *(f"{name}.path={home / part}" for name, part in tables.items()),
            *more,
        ]
        settings += [f"features.{part}={FEATURES[log.preset]}" for part in ("rate", "delay")]
        logging = {
            "spark.eventLog.enabled": "true",
            "spark.eventLog.dir": str(events),
            "spark.eventLog.compress": "false",
        }
        flags = [f"--set={setting}" for setting in settings]
        if interface == "spark-submit":
            submit = (
                Path(sys.executable).with_name("spark-submit"),
                "--properties-file",
                ROOT / "conf/spark/local.conf",
            )
            spark = [
                f"--conf={key}={value}"
                for key, value in (logging | {"spark.pyspark.python": sys.executable}).items()
            ]
            return measure([*submit, *spark, ROOT / f"jobs/{command}.py", *flags], self.folder)
        if interface == "Python API":
            given = {
                key: value
                for setting in settings
                for key, value in parse_assignment(setting).items()
            }
            script = _API_CALL.format(spark=logging, settings=given)
            return measure([sys.executable, "-c", script], self.folder)
        flags += [f"--set=spark.{key}={value}" for key, value in logging.items()]
        return measure([sys.executable, "-m", "pmta_spark", command, *flags], self.folder)


def _row(name: str, cost: Cost) -> dict:
    peaks = {f"{part} GB": cost.peak_bytes[part] / GIGABYTE for part in ("driver", "all", "disk")}
    return {"job": name, "seconds": cost.seconds, **peaks}


def print_table(rows: Rows) -> None:
    def cell(value: object) -> str:
        is_number = isinstance(value, float)
        return (
            ""
            if pd.isna(value)
            else (
                f"{value:.0f}" if value >= 20 else f"{value:.2g}" if value < 1 else f"{value:.1f}"
            )
            if is_number
            else str(value)
        )

    table = pd.DataFrame(rows)
    for line in (table.columns, ["---"] * table.shape[1], *table.to_numpy()):
        print("|", " | ".join(map(cell, line)), "|", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=PARTS, metavar="PART", help=", ".join(PARTS))
    parser.add_argument("--folder", type=Path, default=Path(".bench"), help="where logs are kept")
    parser.add_argument("--seed", type=int, default=31)
    parser.add_argument("--peers-python", default=sys.executable, help="see peers.py")
    options = parser.parse_args()
    os.environ.setdefault("PYSPARK_PYTHON", sys.executable)  # By which spark-submit finds Spark.
    options.folder.mkdir(exist_ok=True)
    for part in options.parts:
        print(f"\n## {part}\n")
        print_table(
            getattr(Bench(options.folder.resolve(), options.seed, options.peers_python), part)()
        )


if __name__ == "__main__":
    main()
