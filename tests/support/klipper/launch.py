"""Starts Klipper's real host code with no board. Run by the rig's own Python, with Klipper's arguments."""

import sys
from pathlib import Path
from types import SimpleNamespace

from klippy import msgproto, printer, webhooks

# What would go to a board is thrown away, so every command that is asked for may exist.
msgproto.MessageParser.lookup_command = lambda self, text: msgproto.MessageFormat([1], text, self.enumerations)
msgproto.MessageParser.lookup_msgid = lambda self, text: 1
msgproto.MessageParser.create_command = lambda self, text: [1]

# Klipper answers queries four times a second, and rests for a second when it restarts.
webhooks.SUBSCRIPTION_REFRESH_TIME = 0.025
printer.time = SimpleNamespace(**vars(printer.time) | {"sleep": lambda _: None})

load_modules = printer.Printer._load_modules


def with_the_recorder(self, config):
    load_modules(self, config)
    here = self._iter_modules("", Path(__file__).parent)
    self.printer_modules["recorder"] = next(module for module in here if module.name == "recorder")


printer.Printer._load_modules = with_the_recorder
sys.exit(printer.main())
