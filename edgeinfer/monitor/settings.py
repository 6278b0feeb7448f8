"""What an owner can set about a watch, with defaults and bounds. Free of NumPy, for the plugin's sake."""

from __future__ import annotations

from dataclasses import dataclass

from edgeinfer.errors import EdgeinferError, require_choice, require_range
from edgeinfer.sources.view import Box

ACTIONS = ("warn", "pause", "cancel")
MAX_BOXES = 64


@dataclass(frozen=True)
class WatchSettings:
    action: str = "warn"
    interval: float = 2.0
    sensitivity: float = 0.5
    grace: float = 60.0
    hold: float = 60.0
    remind_every: float = 600.0
    ignore: tuple[Box, ...] = ()
    frame_seconds: float | None = None  # the print time that a frame stands for, where footage is replayed

    def __post_init__(self) -> None:
        require_choice("action", self.action, ACTIONS)
        require_range("interval", self.interval, 0, 3600)
        require_range("sensitivity", self.sensitivity, 0, 1)
        require_range("grace", self.grace, 0, 3600)
        require_range("hold", self.hold, 0.1, 3600)
        require_range("remind_every", self.remind_every, 0.1, 86400)
        if self.frame_seconds is not None:
            require_range("frame_seconds", self.frame_seconds, 0.001, 86400)
        if len(self.ignore) > MAX_BOXES:
            raise EdgeinferError(f"at most {MAX_BOXES} areas can be ignored")
