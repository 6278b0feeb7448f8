"""The requests that Moonraker takes: queries, scripts, its database and the job's file."""

from __future__ import annotations

import contextlib
import logging
from collections.abc import Iterable, Iterator
from typing import Any
from urllib.parse import quote

from edgeinfer.errors import EdgeinferError
from edgeinfer.printers.api import JsonApi, Refused
from edgeinfer.printers.base import Halted

SCRIPT_SECONDS = 20.0  # Klipper answers once the script has run
_NAMESPACE = "edgeinfer"
_log = logging.getLogger(__name__)


class MoonrakerApi(JsonApi):
    scripts_sent = 0

    def query(self, objects: Iterable[str]) -> Any:
        names = "&".join(quote(name, "=,") for name in ("webhooks", *objects))
        try:
            answer = self.call(f"/printer/objects/query?{names}")
        except Refused as refusal:
            if refusal.status not in (404, 503):
                raise
            info = self.call("/server/info")
            with self.understanding():
                state = info["result"]["klippy_state"]
            raise _fault(state)(f"Klipper is {state} behind {self.name}") from refusal
        with self.understanding():
            found = answer["result"]["status"]
            # After a shutdown, print_stats says "paused".
            if (host := found.get("webhooks") or {}).get("state", "ready") != "ready":
                cause = (host.get("state_message") or "").strip().partition("\n")[0]
                raise _fault(host["state"])(f"Klipper reports {host['state']} behind {self.name}: {cause}")
            return found

    def run(self, lines: list[str], timeout: float | None = None) -> None:
        # Klipper's pause endpoint runs PAUSE too, but this way the guard has read exactly what is sent.
        if lines:
            _log.debug("To %s: %s", self.name, " | ".join(lines))
            try:
                self.call("/printer/gcode/script", {"script": "\n".join(lines)}, timeout or SCRIPT_SECONDS)
            finally:
                self.scripts_sent += 1

    def store(self, key: str, value: dict[str, Any]) -> None:
        """A Moonraker that will keep nothing must not stop a pause or a resume."""
        with contextlib.suppress(Refused):
            self.call("/server/database/item", {"namespace": _NAMESPACE, "key": key, "value": value})

    def stored(self, key: str) -> dict[str, Any]:
        try:
            answer = self.call(f"/server/database/item?namespace={_NAMESPACE}&key={key}")
        except Refused:
            return {}
        with self.understanding():
            return dict(answer["result"]["value"])

    def job(self, file: str) -> Iterator[bytes]:
        return self.download(f"/server/files/gcodes/{quote(file)}", "the job's file")

    def job_start(self, file: str, length: int) -> Iterator[bytes]:
        """The first `length` bytes of a job's file."""
        for chunk in self.job(file):
            yield chunk[:length]
            if (length := length - len(chunk)) <= 0:
                return
        raise EdgeinferError(f"{self.name} has a shorter file than the job's")


def _fault(state: str) -> type[EdgeinferError]:
    return Halted if state in ("shutdown", "error") else EdgeinferError
