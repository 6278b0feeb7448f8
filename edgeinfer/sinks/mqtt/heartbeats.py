"""A host says that it runs a watch of this name. No two clocks are compared: it is alive if it is heard again."""

from __future__ import annotations

import hashlib
import json
import math
import uuid
from dataclasses import asdict, dataclass, field

EVERY, QUIET_AFTER = 10.0, 35.0  # seconds
_SOONEST, _MOST_RIVALS = 1.0, 16


@dataclass(frozen=True)
class Heartbeat:
    host: str
    run: str
    """New with each process, because two Pis from one image share every other name."""
    rivals: list[str] = field(default_factory=list)

    @classmethod
    def parse(cls, payload: bytes) -> Heartbeat | None:
        try:
            found = json.loads(payload)
            return cls(str(found["host"]), str(found["run"]), [str(host) for host in found["rivals"]])
        except (ValueError, LookupError, TypeError, RecursionError):
            return None


class Heart:
    def __init__(self, prefix: str, host: str, place: str) -> None:
        """`place` tells two watches on one host apart, and stays the same across a restart."""
        self.topic = f"{prefix}/hosts/{hashlib.sha256(ascii((host, place)).encode()).hexdigest()[:12]}"
        self._host, self._run = host, uuid.uuid4().hex[:12]
        self._rivals: dict[str, tuple[Heartbeat, float]] = {}
        self._left_over: dict[str, float] = {}
        self._said, self.due = -math.inf, 0.0

    @property
    def rivals(self) -> list[str]:
        return sorted(heartbeat.host for heartbeat, _ in self._rivals.values())

    def hear(self, topic: str, payload: bytes, retained: bool, now: float) -> None:
        heartbeat = Heartbeat.parse(payload)
        if retained and topic != self.topic:
            self._left_over[topic] = now
        elif not retained and (heartbeat is None or heartbeat.run != self._run):
            self._left_over.pop(topic, None)
            known = self._rivals.pop(topic, None)
            if heartbeat is not None and len(self._rivals) < _MOST_RIVALS:
                self._rivals[topic] = heartbeat, now
            if heartbeat is None or known is None:
                self.hurry()

    def hurry(self) -> None:
        self.due = min(self.due, self._said + _SOONEST)

    def messages(self, now: float) -> list[tuple[str, str]]:
        """Our heartbeat, and an empty message for each that a dead host left behind."""
        self._said, self.due = now, now + EVERY
        dead = [topic for topic, (_, heard) in self._rivals.items() if now - heard > QUIET_AFTER]
        dead += [topic for topic, heard in self._left_over.items() if now - heard > QUIET_AFTER]
        for topic in dead:
            self._rivals.pop(topic, None)
            self._left_over.pop(topic, None)
        ours = json.dumps(asdict(Heartbeat(self._host, self._run, self.rivals)))
        return [*((topic, "") for topic in dead if topic != self.topic), (self.topic, ours)]
