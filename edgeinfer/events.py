"""Events are dictionaries with an "event" key; see docs/watch.md. This file passes them on and puts them in words."""

from __future__ import annotations

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import date, datetime
from typing import Any

from edgeinfer.errors import EdgeinferError

Event = dict[str, Any]
Listener = Callable[[Event, bytes | None], None]
"""Takes an event and, for a warning, a defect, something ignored or a result, its JPEG.

It must not wait for a disk, a pipe or the network: such work goes on a `SinkQueue`."""

URGENT = ("defect", "pause_failed", "deadline", "switched_off", "runout", "shutdown")
"""In every sink these overtake a backlog, and are never dropped for lesser events."""

RESULT_FILES = ("heat_map", "mask", "overlay", "regions", "probability_map", "tile_table")

_log = logging.getLogger(__name__)


class Events:
    def __init__(self, *listeners: Listener) -> None:
        self.listeners = list(listeners)
        self.problems: dict[str, str] = {}
        self._lock = threading.RLock()

    def emit(self, event: str, picture: bytes | None = None, **fields: Any) -> None:
        with self._lock:
            failures = []
            for listener in tuple(self.listeners):
                try:
                    listener({"event": event, **fields}, picture)
                except Exception as error:
                    _log.debug("a listener failed on %s", event, exc_info=True)
                    failures.append(type(error).__name__)
            if failures and event != "problem":
                self.problem("listener", f"an event was not passed on ({failures[0]})")

    def remove(self, listener: Listener) -> None:
        with self._lock:
            if listener in self.listeners:
                self.listeners.remove(listener)

    def problem(self, part: str, message: str | None) -> None:
        """Say once that a part (printer, broker, history...) has trouble, and once that it has none."""
        with self._lock:
            if self.problems.get(part) == message:
                return
            self.problems = {name: text for name, text in (self.problems | {part: message}).items() if text}
            if message:
                self.emit("problem", part=part, reason=message)
            else:
                self.emit("recovered", part=part)

    @contextmanager
    def reporting(self, part: str) -> Iterator[None]:
        """For work whose failure must not stop the watch, such as writing to a full disk."""
        try:
            yield
        except EdgeinferError as error:
            self.problem(part, str(error))
        else:
            self.problem(part, None)


def printable(text: str) -> str:
    """A file's name may hold anything, so what cannot be printed is escaped."""
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)


_WORDS = {
    "warning": "warning at frame {frame}: {reason}",
    "defect": "DEFECT at frame {frame}: {reason}",
    "cannot_see": "cannot see at frame {frame}: {reason}",
    "can_see": "can see again at frame {frame}",
    "paused": "the printer confirms that it is paused",
    "cancelled": "the printer confirms that the print is cancelled",
    "pause_failed": "THE PRINTER DID NOT STOP: {reason}",
    "unwatched": "NOT WATCHED: {reason}",
    "watched_again": "the print is watched again",
    "caution": "caution: {reason}",
    "print_watched": "this print is being watched",
    "serving": "the dashboard is at {url}",
    "resumed": "the print goes on",
    "reloaded": "the farm's file has been read again",
    "switched_off": "THE PRINTER HAS SWITCHED OFF: the pause lasted too long, and the print is lost",
    "cooled": "nobody answered, so the nozzle is switched off until Resume heats it again; the bed stays warm",
    "runout": "THE FILAMENT HAS RUN OUT, and the printer is paused",
    "shutdown": "THE PRINTER HAS SHUT DOWN during a print: {reason}",
    "other_pause": "the printer has been paused for {lasted}, and edgeinfer did not pause it",
    "deadline": "THE PAUSE IS RUNNING OUT, with {lasted} left",
    "ignoring": "{reason}; edgeinfer will not pause for it, and the page can stop ignoring it",
    "skipped": "the part {part} is skipped for the rest of this print",
    "printer": "the printer is {state}",
    "problem": "{part}: {reason}",
    "recovered": "{part}: working again",
    "progress": "{source}: {done:.0%} judged",
    "job": "{reason}",
    "design": "{reason}",
    "taught": "feedback: {reason}",
}
_REMINDERS = {
    "pause": "the printer has been paused for {lasted}",
    "defect": "nobody has answered the failure alert for {lasted}, and the print goes on",
    "warning": "nobody has answered the warning for {lasted}, and the print goes on",
}
_ENDINGS = {"finished": "the print has finished", "cancelled": "the print was cancelled", "lost": "the print was lost"}
_ASKED_BY = {"owner": ", as you asked", "test": ", as a test"}


def result_in_words(result: Event) -> str:
    source = result["source"] + (f", page {result['page']}" if "page" in result else "")
    if "error" in result:
        return f"{source}: {result['error']}"
    figures, scores = result.get("figures", {}), result["scores"]
    if "mask" in result or any(name.endswith("_pixels") for name in figures):
        found = ", ".join(f"{label} {share:.1%}" for label, share in list(scores.items())[1:]) + " of the pixels"
    else:
        found = f"{result['label']} ({scores[result['label']]:.1%})"
    if "positive_tiles" in figures:
        found += f", {figures['positive_tiles']} of {figures['tiles']} tiles {list(scores)[1]}"
    elif "tiles" in figures:
        found += f", of {figures['tiles']} tiles"
    found += "".join(f", {figures[f'{label}_mm2']:.3g} mm² {label}" for label in scores if figures.get(f"{label}_mm2"))
    found += ", in place of an earlier result" * ("replaces" in result)
    files = (f"  {kind.replace('_', ' ')}: {result[kind]}" for kind in RESULT_FILES if kind in result)
    doubt = f" ({result['doubt']})" if "doubt" in result else ""
    return f"{source}: {found}{', for review' * result['review']}{doubt}{''.join(files)}"


def duration_in_words(seconds: float) -> str:
    hours, minutes = divmod(round(seconds / 60), 60)
    counts = {"second": round(seconds)} if 0 < seconds < 59.5 else {"hour": hours, "minute": minutes}
    said = [f"{count} {unit}{'s' * (count != 1)}" for unit, count in counts.items() if count]
    return " and ".join(said) or "less than a minute"


def deadline_in_words(deadline: str) -> str:
    """In this computer's time zone. The day is named, since "tomorrow" is wrong in a notice that arrives late."""
    then = datetime.fromisoformat(deadline).astimezone()
    day = "" if then.date() == date.today() else f" on {then:%A} {then.day} {then:%B}"
    return f"the printer switches off at {then:%H:%M}{day}, and the print is then lost"


def reminder_in_words(reminder: Event) -> str:
    return _REMINDERS[reminder.get("about", "pause")].format(lasted=duration_in_words(60 * reminder["minutes"]))


def gap_in_words(unwatched: Event) -> str:
    """For an `unwatched` that is told afterwards."""
    lasted = "some time" if unwatched["seconds"] is None else duration_in_words(unwatched["seconds"])
    return f"the print was not watched for {lasted}, because {unwatched['reason']}"


def ending_in_words(ended: Event) -> str:
    return _ENDINGS.get(ended.get("ending", ""), "the print has ended")


def print_in_words(ended: Event) -> str:
    def lasting(seconds: float) -> str:
        hours, minutes = divmod(round(seconds / 60), 60)
        return f"{seconds:.0f} s" if seconds < 60 else f"{hours} h {minutes} min".removeprefix("0 h ")

    alerts = {0: "no alert", 1: "1 alert"}.get(ended["alerts"], f"{ended['alerts']} alerts")
    blind = f"blind for {lasting(ended['blind'])}" if ended["blind"] else "never blind"
    return f"watched for {lasting(ended['watched'])}{' from part way' * ended['joined_late']}, {blind}, {alerts}"


def _news_in_words(event: Event) -> str | None:
    kind = event["event"]
    if kind == "print_ended":
        return f"{ending_in_words(event)}: {print_in_words(event)}"
    if kind == "reminder":
        return reminder_in_words(event)
    if kind == "unwatched" and "seconds" in event:
        return gap_in_words(event)
    if kind == "paused" and event.get("late"):
        return "the printer has paused after all"
    if kind not in _WORDS:
        return None
    words = _WORDS[kind].format(**event, lasted=duration_in_words(60 * event.get("minutes", 0)))
    if event.get("grown"):
        words += "; it has grown well beyond what you resumed on, and the print goes on"
    return words + _ASKED_BY.get(event.get("by", ""), "")


def in_words(event: Event) -> str | None:
    """A line for people, or None for the events that come with every frame."""
    if event["event"] == "result":
        return result_in_words(event)
    if (words := _news_in_words(event)) is None:
        return None
    if event.get("camera"):
        words += f" (camera: {event['camera']})"
    if event.get("deadline") and event["event"] != "switched_off":
        words += f"; {deadline_in_words(event['deadline'])}"
    return f"{words}. Caution: {event['caution']}" if event.get("caution") else words
