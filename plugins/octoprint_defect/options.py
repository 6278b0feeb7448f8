"""The plugin's stored settings, and their meaning."""

from __future__ import annotations

from typing import Any

from edgeinfer.errors import EdgeinferError, require_choice
from edgeinfer.pausing.moves import DEFAULT_MODELS, PauseProfile
from edgeinfer.printers.api import JsonApi
from edgeinfer.sinks.mqtt.broker import Broker, check_name
from edgeinfer.sources.view import Box
from edgeinfer.watch.spec import ACTIONS, WatchSpec

VERSION = 1
_WATCH_NUMBERS = ("interval", "sensitivity", "grace", "hold", "remind_every", "frame_seconds")
DEFAULTS: dict[str, Any] = {
    "action": "warn",
    **{name: getattr(WatchSpec, name) for name in _WATCH_NUMBERS},
    "ignore": [],
    "model": "",
    **{name: getattr(PauseProfile, name) for name in ("material", "retract", "lift", "park", "cool")},
    "tested": "",  # the way of pausing whose test the owner has confirmed
    "name": "printer",
    "mqtt_url": "",
    "mqtt_username": "",
    "mqtt_password": "",
    "mqtt_ca_file": "",
    "home_assistant": False,
    "remote_commands": False,
    "moonraker_url": "",
    "moonraker_key": "",
    "notify": "",
}
SECRETS = ("mqtt_password", "moonraker_key", "notify")
FOR_ADMINS = ("model", "mqtt_url", "mqtt_username", "mqtt_ca_file", "moonraker_url")
APPLIED_LIVE = ("action", *_WATCH_NUMBERS, "ignore", "tested")  # the others restart the child


class Options:
    def __init__(self, stored: dict[str, Any]) -> None:
        self.stored = DEFAULTS | stored

    def check(self) -> None:
        _ = self.watch, self.profile, self.name, self.broker
        if self.moonraker:
            JsonApi("Moonraker", *self.moonraker)
        for name in ("mqtt_url", "moonraker_url"):
            if "@" in self._text(name):
                raise EdgeinferError("put the login in its own fields, not in the address, which is shown on this page")

    @property
    def way_of_pausing(self) -> str:
        return self.profile.material + (" through Moonraker" if self.moonraker else "")

    @property
    def is_tested(self) -> bool:
        return self._text("tested") == self.way_of_pausing

    @property
    def watch(self) -> WatchSpec:
        require_choice("action", self.stored["action"], ACTIONS)
        if not isinstance(self.stored["ignore"], list):
            raise EdgeinferError("ignore must be a list of areas")
        return WatchSpec(
            action=self.stored["action"] if self.is_tested else "warn",
            ignore=tuple(map(Box.parse, self.stored["ignore"])),
            **{name: self._number(name) for name in _WATCH_NUMBERS},
        )

    @property
    def profile(self) -> PauseProfile:
        return PauseProfile(
            self._text("material"),
            self._number("retract"),
            self._number("lift"),
            self._flag("park"),
            self._flag("cool"),
        )

    @property
    def model(self) -> str:
        return self._text("model") or DEFAULT_MODELS[self.profile.material]

    @property
    def name(self) -> str:
        return check_name(self._text("name"))

    @property
    def broker(self) -> Broker | None:
        login = {"username": self._text("mqtt_username"), "password": str(self.stored["mqtt_password"] or "")}
        return (
            Broker.parse(self._text("mqtt_url"), ca_file=self._text("mqtt_ca_file"), **login)
            if self._text("mqtt_url")
            else None
        )

    @property
    def home_assistant(self) -> bool:
        return self._flag("home_assistant")

    @property
    def remote_commands(self) -> bool:
        return self._flag("remote_commands")

    @property
    def notify(self) -> tuple[str, ...]:
        return tuple(url.rstrip(",") for url in self._text("notify").split())

    @property
    def moonraker(self) -> tuple[str, str] | None:
        return (self._text("moonraker_url"), self._text("moonraker_key")) if self._text("moonraker_url") else None

    def _text(self, name: str) -> str:
        return "" if self.stored[name] is None else str(self.stored[name]).strip()

    def _flag(self, name: str) -> bool:
        return self._text(name).lower() in ("true", "yes", "on", "1")

    def _number(self, name: str) -> Any:
        """The settings page sends numbers as text. An empty field means the default."""
        try:
            return float(self._text(name)) if self._text(name) else DEFAULTS[name]
        except ValueError as error:
            raise EdgeinferError(f"{name} is {self._text(name)!r}: give a number, such as 2.5") from error
