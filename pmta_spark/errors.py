"""Errors that a user can mend. The command line prints them without a stack trace."""

import re
from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from typing import TypeVar

Choice = TypeVar("Choice")


class PmtaError(Exception):
    """Bad settings or input. The message names the cause and the remedy."""


class ConvergenceError(PmtaError):
    """A fit stopped short of its optimum, so no model was made."""


def suggestion(wrong: str, choices: Iterable[str]) -> str:
    """A sentence to follow a complaint about `wrong`, if one of the choices is close to it."""
    close = get_close_matches(wrong, list(choices), n=1)
    return f" Did you mean '{close[0]}'?" if close else ""


def chosen(name: str, choices: Mapping[str, Choice], kind: str) -> Choice:
    if name not in choices:
        hint = f"{suggestion(name, choices)} The choices are: {', '.join(choices)}."
        raise PmtaError(f"There is no {kind} '{name}'.{hint}")
    return choices[name]


def plural(table: str) -> str:
    """An input's name, fit to go before "have" or "are"."""
    return table if table.endswith("s") else f"{table} rows"


def printable(text: str) -> str:
    """Text from a log, with the control characters that could drive a terminal spelled out."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", lambda found: repr(found[0])[1:-1], text)
