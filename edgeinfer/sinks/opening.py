"""Where a watch's events go, besides the terminal: the broker and the notification services."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field

from edgeinfer.events import Events
from edgeinfer.sinks.mqtt.broker import Broker
from edgeinfer.sinks.mqtt.publisher import Publisher
from edgeinfer.sinks.notifications import Notifier
from edgeinfer.store import Store


@dataclass(frozen=True)
class Outlets:
    broker: Broker | None = None
    home_assistant: bool = False
    remote_commands: bool = False
    host: str = ""
    notify: tuple[str, ...] = field(default=(), repr=False)


class Connected:
    """An outlet that cannot be opened is reported, and the others still work."""

    def __init__(
        self,
        outlets: Outlets,
        name: str,
        events: Events,
        store: Store,
        view: Callable[[], bytes | None],
        on_command: Callable[[str], object] | None,
    ) -> None:
        self.publisher: Publisher | None = None
        self._notifier: Notifier | None = None
        if outlets.broker is not None:
            with events.reporting("broker settings"):
                self.publisher = Publisher(
                    outlets.broker,
                    name,
                    events,
                    store,
                    host=outlets.host,
                    home_assistant=outlets.home_assistant,
                    lab=on_command is None,
                    on_command=on_command if outlets.remote_commands else None,
                )
        if outlets.notify:
            with events.reporting("notifications"):
                self._notifier = Notifier(outlets.notify, name, events, view)

    def wait_for_broker(self) -> None:
        if self.publisher is not None:
            self.publisher.wait_for_first_attempt(0.5)

    def close(self) -> int:
        """Returns how many messages have not reached the broker."""
        if self._notifier is not None:
            self._notifier.close()
        return self.publisher.close() if self.publisher else 0
