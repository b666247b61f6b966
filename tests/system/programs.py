"""Start real programs on loopback, and stop exactly those."""

import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

import psutil
import pyspark

ROOT = Path(__file__).parents[2]
TOOLS = Path(os.environ.get("PMTA_TOOLS", ROOT / ".tools"))
DIST = Path(os.environ.get("PMTA_DIST", ROOT / "dist"))
SPARK_HOME = Path(pyspark.__file__).parent
LOOPBACK = "127.0.0.1"


@cache
def _class_archive():
    """Classes that a JVM has already loaded once. They spare each driver a third of its time."""
    archive = TOOLS / f"spark-{pyspark.__version__}.jsa"
    if not archive.exists():
        with tempfile.TemporaryDirectory() as folder:
            env = _environment(SPARK_SUBMIT_OPTS=f"-XX:ArchiveClassesAtExit={archive}")
            flags = "--rows=1000", "--output=log"
            profile = "--properties-file", ROOT / "conf/spark/local.conf"
            output_of(
                [SPARK_HOME / "bin/spark-submit", *profile, ROOT / "jobs/simulate.py", *flags],
                folder,
                env,
            )
    return archive


def spark_environment(**more):
    return _environment(SPARK_SUBMIT_OPTS=f"-XX:SharedArchiveFile={_class_archive()}", **more)


def _environment(**more):
    given = {"SPARK_HOME": SPARK_HOME, "SPARK_LOCAL_IP": LOOPBACK, "PYSPARK_PYTHON": sys.executable}
    inherited = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    return inherited | {name: str(value) for name, value in (given | more).items()}


def free_port():
    with socket.create_server((LOOPBACK, 0)) as server:
        return server.getsockname()[1]


def is_listening(port):
    with socket.socket() as client:
        return client.connect_ex((LOOPBACK, port)) == 0


def wait_until(condition, seconds=180, every=0.2):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, f"still waiting after {seconds} s"
        time.sleep(every)
    return found


def kill(process):
    """With all that it started, as when its machine is lost."""
    if process.poll() is None:
        for member in [process, *psutil.Process(process.pid).children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                member.send_signal(signal.SIGKILL)
    process.wait()


@contextmanager
def running(command, log, env=None):
    with log.open("w") as out:
        arguments = list(map(str, command))
        process = subprocess.Popen(arguments, stdout=out, stderr=out, env=env, cwd=log.parent)
    try:
        yield process
    finally:
        kill(process)


def output_of(command, folder, env=None):
    arguments = list(map(str, command))
    done = subprocess.run(
        arguments, capture_output=True, text=True, env=env, cwd=folder, timeout=600
    )
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
    return done.stdout
