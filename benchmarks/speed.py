"""Time `pmta run` beside a plain scan and the same job on MLlib, on one simulated log.

    python benchmarks/speed.py FOLDER [--rows N]

Every time is a whole process's, Spark's start-up included, except the scan, which is warm.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pmta_spark

FEATURES = "[site, form, os, browser]"


def timed(*arguments: object) -> tuple[float, str]:
    started = time.perf_counter()
    process = subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True)
    if process.returncode:
        sys.exit(process.stderr)
    return time.perf_counter() - started, process.stdout


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where the log is kept between runs")
    parser.add_argument("--rows", type=int, default=20_000_000)
    parser.add_argument("--seed", type=int, default=21)
    options = parser.parse_args()
    log = options.folder / f"paper-{options.rows}-{options.seed}"
    if not log.exists():
        size = f"--rows={options.rows}", f"--seed={options.seed}"
        timed("-m", "pmta_spark", "simulate", "--preset=paper", *size, f"--output={log}")

    yardsticks = Path(__file__).with_name("yardsticks.py")
    scan = json.loads(timed(yardsticks, "scan", log)[1])["scan"]
    mllib, steps = timed(yardsticks, "mllib", log)
    print(f"scan {scan:.1f} s\nMLlib {mllib:.1f} s: {steps.strip()}", flush=True)
    for engine in ("driver", "spark"):
        with tempfile.TemporaryDirectory(dir=options.folder) as output:
            seconds, _ = timed(
                *("-m", "pmta_spark", "run", "--models=pmta", f"--output={output}"),
                *(f"--{table}={log / table}" for table in ("exposures", "conversions")),
                *(f"--set=features.{part}={FEATURES}" for part in ("rate", "delay")),
                f"--set=fit.engine={engine}",
            )
            stages = pmta_spark.open_results(output).stages
        passes = stages["fit"].details["models"]["pmta"]["passes"]
        by_stage = {name: manifest.seconds["total"] for name, manifest in stages.items()}
        print(
            f"pmta, {engine} engine {seconds:.1f} s: {json.dumps(by_stage)}, {passes} passes, "
            f"{mllib / seconds:.2f} times MLlib's speed, {seconds / scan:.1f} scans",
            flush=True,
        )


if __name__ == "__main__":
    main()
