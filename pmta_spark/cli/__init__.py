"""The `pmta` command. Results go to standard output, and progress to standard error."""

import io
import logging
import sys
from collections.abc import Sequence

from pmta_spark.cli.commands import app
from pmta_spark.errors import PmtaError, printable


def main(arguments: Sequence[str] | None = None) -> None:
    """Returns if the command succeeds. Bad settings or input exit with 2."""
    if isinstance(sys.stdout, io.TextIOWrapper) and not sys.stdout.isatty():
        sys.stdout.reconfigure(encoding="utf-8")  # Exported names must survive any locale.
    progress = logging.StreamHandler(sys.stderr)
    progress.setFormatter(logging.Formatter("%(asctime)s %(message)s", "%H:%M:%S"))
    log = logging.getLogger("pmta_spark")
    log.setLevel(logging.INFO)
    log.addHandler(progress)
    try:
        app(args=arguments, prog_name="pmta")
    except PmtaError as error:
        print(*map(printable, f"pmta: {error}".split("\n")), sep="\n", file=sys.stderr)
        sys.exit(2)
    except SystemExit as ending:
        if ending.code:  # Some job services count even exit(0) as a failure.
            raise
    finally:
        log.removeHandler(progress)
