"""Run a command as a process of its own, and record what it cost."""

import json
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from math import inf
from pathlib import Path

import psutil

_SAMPLE_SECONDS = 0.5


@dataclass(frozen=True)
class Cost:
    seconds: float
    """Start-up included."""
    peak_bytes: Counter[str]
    """Of the `driver`'s Python, of `all` processes together, and of `disk` beyond the inputs."""
    output: str


def measure(command: Sequence[object], disk: Path, most_seconds: float = inf) -> Cost:
    """A command that takes longer is stopped."""
    free, peaks = shutil.disk_usage(disk).free, Counter[str]()
    with tempfile.TemporaryFile("w+") as output:
        started = time.perf_counter()
        process = psutil.Popen(list(map(str, command)), stdout=output, stderr=subprocess.STDOUT)
        while process.poll() is None and time.perf_counter() - started < most_seconds:
            with suppress(psutil.Error):
                peaks |= _memory(process) + Counter(disk=free - shutil.disk_usage(disk).free)
            with suppress(psutil.TimeoutExpired):
                process.wait(_SAMPLE_SECONDS)
        seconds = time.perf_counter() - started
        if process.poll() is None:
            process.kill()
        output.seek(0)
        text = output.read()
    if process.returncode:
        sys.exit(text[-5_000:])
    return Cost(seconds, peaks, text)


def shuffled_bytes(event_log: Path) -> int:
    """From the folder that `spark.eventLog.dir` named."""
    files = (file for file in event_log.rglob("[!.]*") if file.is_file())
    lines = (line for file in files for line in file.open() if "SparkListenerTaskEnd" in line)
    tasks = (json.loads(line).get("Task Metrics", {}) for line in lines)
    return sum(t.get("Shuffle Write Metrics", {}).get("Shuffle Bytes Written", 0) for t in tasks)


def _memory(process: psutil.Process) -> Counter[str]:
    """Under spark-submit the JVM starts the driver's Python. Otherwise it is the reverse."""
    family = [process, *process.children(recursive=True)]
    sizes = {member: member.memory_info().rss for member in family}
    driver = next((member for member in family if member.name().startswith("python")), process)
    return Counter(
        driver=sizes[driver] * driver.name().startswith("python"), all=sum(sizes.values())
    )
