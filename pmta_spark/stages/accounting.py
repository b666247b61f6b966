"""Nothing vanishes: count every row, keep the rejected ones, and stop on too many."""

import logging
import re
import shlex
from collections.abc import Sequence
from urllib.parse import unquote

from pyspark.sql import DataFrame, Row
from pyspark.sql import functions as F

from pmta_spark.cluster import stacked
from pmta_spark.errors import PmtaError
from pmta_spark.lake.files import read_start
from pmta_spark.lake.location import Location
from pmta_spark.lake.manifest import Attempt
from pmta_spark.lake.runs import REJECTED_ROWS
from pmta_spark.paths import problems
from pmta_spark.stages.context import Context
from pmta_spark.stages.intake import Intake

log = logging.getLogger(__name__)

_EXAMPLES = 5
_EXAMPLE_CHARACTERS = 160
_SEARCHED_BYTES = 2**25
_ID_LIKE = re.compile(r"(?<![\w:.@+-])(?!\d{4}-\d\d-\d\d)(?=[\w.+-]*[\d@])[\w.@+-]{6,}")
_MASK = "***"


def account(context: Context, attempt: Attempt, inputs: Sequence[Intake]) -> None:
    attempt.manifest.details["inputs"] = {i.table.name: i.reconciliation() for i in inputs}
    for intake in inputs:
        log.info("%s", summary(intake))
    kept = [
        _rejected(intake).select(
            F.lit(intake.table.name).alias("table"),
            "file",
            "content",
            F.substring_index("problem", "rejected: ", -1).alias("reason"),
        )
        for intake in inputs
    ]
    attempt.write_table(REJECTED_ROWS, stacked(kept))
    for intake in inputs:
        if complaint := too_many_rejected(intake, context.settings.max_rejected_share):
            show = f"pmta show {REJECTED_ROWS} --output {shlex.quote(str(context.output))}"
            raise PmtaError(f"{complaint}\nNo results were published. To see all of them: {show}")


def summary(intake: Intake) -> str:
    parts = [f"{intake.read:,} rows read", f"{intake.profile.used:,} used"]
    parts += [f"{rows:,} {problem}" for problem, rows in intake.problems.most_common()]
    if missing := intake.notes.get("without_value"):
        parts.append(f"{missing:,} of those used have no value, and count as worth 0")
    return f"{intake.table.name}: {'; '.join(parts)}"


def nothing_usable(name: str, inputs: Sequence[Intake]) -> PmtaError:
    counts = [f"{rows:,} {why}" for intake in inputs for why, rows in intake.problems.items()]
    return PmtaError(f"The {name} have no usable row: {'; '.join(counts) or 'they are empty'}.")


def too_many_rejected(intake: Intake, limit: float | None) -> str | None:
    """Says what is wrong, with examples, if too many rows are rejected: with no limit, any."""
    rejected = {p: n for p, n in intake.problems.most_common() if problems.outcome(p) == "rejected"}
    if not rejected:
        return None
    # Judged among the rows that were wanted, or a big table's filter would hide a broken column.
    malformed = sum(rejected.get(problem, 0) for problem in problems.MALFORMED)
    wanted = max(intake.read - intake.problems[problems.EXCLUDED], 1)
    share = malformed / intake.read + (sum(rejected.values()) - malformed) / wanted
    remedy = "raise max_rejected_share to go on without them"
    if limit is None:
        verdict, remedy = "and none may be", "leave them out with `where`"
    elif share > limit:
        verdict = f"which is {share:.1%} and over max_rejected_share ({limit:g})"
    elif problems.UNCLOSED_QUOTE in rejected:
        verdict = "and one of them holds an unknown number of others"
    else:
        return None
    examples = _rejected(intake).limit(_EXAMPLES).collect()
    return "\n".join(
        [
            f"{sum(rejected.values()):,} of the {intake.read:,} rows of the {intake.table.name} "
            f"were rejected, {verdict}:",
            *(f"  {rows:,}: {problems.reason(problem)}" for problem, rows in rejected.items()),
            "For example, with ids masked:",
            *(f"  {_example(row, intake)}" for row in examples),
            f"Mend the rows, or {remedy}.",
        ]
    )


def _rejected(intake: Intake) -> DataFrame:
    if any(problems.outcome(problem) == "rejected" for problem in intake.problems):
        return intake.checked.where(F.col("problem").startswith("rejected"))
    return intake.checked.limit(0)  # Spares a pass over a clean table.


def _example(row: Row, intake: Intake) -> str:
    """Whole rows can hold anything personal, so only a malformed one is shown."""
    place = row.file
    if intake.table.is_text:
        file = Location.of(unquote(row.file))
        line = _line_number(file, row.content, intake.table.source.encoding)
        place = f"{file}, line {line}" if line else str(file)
    if row.problem in problems.MALFORMED:
        shown = _ID_LIKE.sub(_MASK, row.content[: 2 * _EXAMPLE_CHARACTERS])
        if row.problem == problems.NOT_JSON:
            shown = re.sub(r'(?<=:)\s*("[^"]*"?|[\w.]+)', _MASK, shown)
        for name in ("user_id", "click_id", "conversion_id"):
            if value := row.asDict().get(name):
                shown = shown.replace(value, _MASK)
    else:
        # In a row with its fields out of order, the time can be an id.
        is_like_a_time = re.fullmatch(r"\d{1,4}([-/.: ]+\w{1,4}){0,8}", row.time_text or "")
        shown = problems.reason(row.problem) + (
            f" (time {row.time_text!r})" if is_like_a_time else ""
        )
    return f"{place}: {' '.join(shown.split())[:_EXAMPLE_CHARACTERS]}"


def _line_number(file: Location, content: str, encoding: str) -> int | None:
    """Spark knows no line numbers, so look for the row near the file's start."""

    def bare(line: str) -> str:
        return line.replace('"', "").replace(" ", "")

    lines = read_start(file, _SEARCHED_BYTES).decode(encoding, "ignore").splitlines()
    wanted = bare(content.strip().partition("\n")[0]).strip()
    return next((n for n, line in enumerate(lines, 1) if bare(line).strip() == wanted), None)
