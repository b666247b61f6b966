"""Progress goes to the `pmta_spark` logger, so the caller decides where it is shown."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

log = logging.getLogger(__name__)

_HEARTBEAT_SECONDS = 20


@contextmanager
def step(name: str) -> Iterator[None]:
    """Say that a step has begun, and keep saying so while it lasts."""
    started, ended = time.monotonic(), threading.Event()

    def beat() -> None:
        while not ended.wait(_HEARTBEAT_SECONDS):
            log.info("%s, %.0f s so far", name, time.monotonic() - started)

    log.info("%s", name)
    threading.Thread(target=beat, daemon=True).start()
    try:
        yield
    finally:
        ended.set()
