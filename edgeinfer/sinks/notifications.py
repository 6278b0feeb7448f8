"""Which events become notifications, in what words, and how one goes out through Apprise."""

from __future__ import annotations

import contextlib
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from inspect import signature
from typing import Any

from edgeinfer.errors import EdgeinferError
from edgeinfer.events import Event, print_in_words

_NEXT = {"pause": "Pausing the printer.", "cancel": "Cancelling the print.", "warn": "The print goes on."}


@dataclass(frozen=True)
class Notice:
    title: str
    body: str
    kind: str
    picture: Callable[[], bytes | None]


def services(urls: Sequence[str]) -> list[Any]:
    """A URL holds its secret, so no message repeats one."""
    if not urls:
        return []
    import apprise

    options: dict[str, Any] = {"app_id": "edgeinfer", "async_mode": False}
    # Given a time limit, Apprise 2 sends from a small pool that all services share and that Python's exit waits for.
    if "service_timeout" in signature(apprise.AppriseAsset).parameters:
        options["service_timeout"] = 0
    asset = apprise.AppriseAsset(**options)
    found = [apprise.Apprise(asset=asset) for _ in urls]
    for number, (service, url) in enumerate(zip(found, urls, strict=True), 1):
        if not service.add(url.strip()):
            raise EdgeinferError(f"notification URL {number} is not one that Apprise knows, such as ntfy://HOST/TOPIC")
    return found


def deliver(service: Any, notice: Notice) -> bool:
    with contextlib.ExitStack() as cleanup:
        attachment = None
        # A file, because several of Apprise's services cannot read its attachments in memory.
        with contextlib.suppress(OSError, EdgeinferError):  # on a full disk, the words go alone
            if jpeg := notice.picture():
                path = f"{cleanup.enter_context(tempfile.TemporaryDirectory(prefix='edgeinfer-'))}/print.jpg"
                with open(path, "wb") as file:
                    file.write(jpeg)
                attachment = path
        return bool(service.notify(notice.body, notice.title, notice.kind, body_format="text", attach=attachment))


def wording(event: Event) -> tuple[str, str, str] | None:
    """The title, the body and Apprise's kind of message, for an event that the owner is told of."""
    kind, reason = event["event"], str(event.get("reason", "")).rstrip(".")
    if kind == "defect":
        seer = f"The camera {event['camera']}" if event.get("camera") else "It"
        title, body, level = "the print is failing", f"{seer} sees {reason}. {_NEXT[event['action']]}", "failure"
    elif kind == "pause_failed":
        title, body, level = "the printer did not stop", f"Go to the printer: {reason}.", "failure"
    elif kind in ("paused", "cancelled") and event.get("late"):
        title, body, level = "the printer stopped after all", f"The print is now {kind}.", "warning"
    elif kind == "unwatched":
        title, body, level = "the print is not watched", f"Nothing is being watched: {reason}.", "warning"
    elif kind == "watched_again":
        title, body, level = "the print is watched again", "Watching has resumed.", "success"
    elif kind == "print_watched":
        title, body, level = "watching this print", f"{event['file'] or 'The print'} is being watched.", "info"
    elif kind == "print_ended":
        title, body, level = "the print has ended", f"{event['file'] or 'The print'}: {print_in_words(event)}.", "info"
    elif kind == "caution":
        title, body, level = "caution", f"{reason[:1].upper()}{reason[1:]}.", "warning"
    else:
        return None
    return title, f"{body} Caution: {event['caution'].rstrip('.')}." if event.get("caution") else body, level
