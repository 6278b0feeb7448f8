"""The one exception that users see."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager


class EdgeinferError(Exception):
    """A fault that the user can fix. Its message is one line that names the cause."""


def one_line(error: BaseException) -> str:
    """A library's exception as a short phrase."""
    text = error.strerror if isinstance(error, OSError) and error.strerror else str(error)
    return " ".join(text.split())[:300] or type(error).__name__


@contextmanager
def needs_extra(extra: str, subject: str = "") -> Iterator[None]:
    """Turn a failed import into the command that fixes it."""
    try:
        yield
    except ModuleNotFoundError as error:
        lack = f"{subject} needs the {extra} extra" if subject else f"{error.name} is not installed"
        raise EdgeinferError(f"{lack}: run `pip install '.[{extra}]'` in an edgeinfer checkout") from error


def require_range(name: str, value: object, low: float, high: float) -> None:
    if isinstance(value, bool) or not isinstance(value, int | float) or not low <= value <= high:
        raise EdgeinferError(f"{name} is {value!r}: give a number from {low:g} to {high:g}")


def require_choice(name: str, value: object, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise EdgeinferError(f"{name} is {value!r}: choose from {', '.join(choices)}")
