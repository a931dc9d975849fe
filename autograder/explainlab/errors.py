"""The error for a wrong call or a bad input, which the command line prints without a traceback."""

from collections.abc import Iterable
from difflib import get_close_matches


class ExplainlabError(ValueError):
    """Something that the user can put right. The message names the cause."""


def unknown_name(kind: str, name: str, known: Iterable[str]) -> ExplainlabError:
    """An error that suggests the nearest known name."""
    names = list(known)
    close = get_close_matches(name.lower(), names, n=1)
    advice = f"Did you mean {close[0]}?" if close else f"Choose from: {', '.join(names)}."
    return ExplainlabError(f"There is no {kind} named {name!r}. {advice}")
