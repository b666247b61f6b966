"""Errors that a user can mend. The command line prints them without a stack trace."""

from collections.abc import Iterable
from difflib import get_close_matches


class PmtaError(Exception):
    """Bad settings or input. The message names the cause and the remedy."""


class ConvergenceError(PmtaError):
    """A fit stopped short of its optimum, so no model was made."""


def suggestion(wrong: str, choices: Iterable[str]) -> str:
    """A sentence to follow a complaint about `wrong`, if one of the choices is close to it."""
    close = get_close_matches(wrong, list(choices), n=1)
    return f" Did you mean '{close[0]}'?" if close else ""
