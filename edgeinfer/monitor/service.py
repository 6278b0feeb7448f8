"""A watch with all that goes with it, put together the same way for the command line and the plugin."""

from __future__ import annotations

from pathlib import Path

from edgeinfer.monitor.commands import Commands
from edgeinfer.monitor.events import Events
from edgeinfer.monitor.feedback import Feedback
from edgeinfer.monitor.history import History
from edgeinfer.monitor.judge import Judge
from edgeinfer.monitor.settings import WatchSettings
from edgeinfer.monitor.watch import Watch
from edgeinfer.mqtt.broker import Broker
from edgeinfer.mqtt.publisher import Publisher
from edgeinfer.printers.base import Printer
from edgeinfer.runtime.model import Model


class Service:
    def __init__(
        self,
        name: str,
        model: Model,
        settings: WatchSettings,
        events: Events,
        folder: Path | None,
        printer: Printer | None,
    ) -> None:
        history = History()
        with events.reporting("history file"):  # a damaged one is left alone, and the print is still watched
            history = History(folder and folder / "history.sqlite")
        self.watch = Watch(name, Judge(model, settings), events, history, printer)
        self.feedback = Feedback(self.watch, folder)
        self.commands = Commands(self.watch, self.feedback)
        self.publisher: Publisher | None = None

    def publish(self, broker: Broker, *, home_assistant: bool, remote_commands: bool) -> None:
        watch, on_command = self.watch, self.commands.run if remote_commands else None
        self.publisher = Publisher(
            broker, watch.name, watch.events, watch.history, home_assistant=home_assistant, on_command=on_command
        )
        watch.events.emit("state", **watch.state())

    def close(self) -> int:
        """Returns how many alerts have not reached the broker."""
        return self.publisher.close() if self.publisher else 0
