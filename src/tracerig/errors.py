"""Errors that reach a person as one message, with no traceback."""

from collections.abc import Iterable


class TracerigError(Exception):
    """A cause, and the step that mends it."""

    def __init__(self, cause: str, next_step: str = "") -> None:
        super().__init__(cause, next_step)
        self.cause = cause
        self.next_step = next_step

    def __str__(self) -> str:
        return f"{self.cause}\n{self.next_step}" if self.next_step else self.cause


class InputError(TracerigError):
    """An argument, a setting or a file is wrong."""


class MissingPrerequisite(TracerigError):
    """This machine lacks something. A case that needs it is skipped, never passed."""


class BuildError(TracerigError):
    """A build or an install failed."""


def suggest(word: str, known: Iterable[str]) -> str:
    """The next step after a mistyped name: the nearest right one, or else all of them."""
    import difflib  # not on the start-up path of every command

    choices = sorted(known)
    if nearest := difflib.get_close_matches(word, choices, n=1):
        return f"Did you mean '{nearest[0]}'?"
    return f"Choose from: {', '.join(choices)}."
