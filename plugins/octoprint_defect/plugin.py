"""Joins OctoPrint's life cycle, settings and events to the supervisor."""

from __future__ import annotations

import contextlib
import threading
import time
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any

import octoprint.plugin

from edgeinfer.errors import EdgeinferError
from edgeinfer.events import in_words
from edgeinfer.printers.base import NotOffered
from edgeinfer.printers.octoprint import ON_THE_CARD, bed_of
from edgeinfer.sinks.notifications import services
from octoprint_defect import options, unwatched, updates, webcam
from octoprint_defect.options import Options
from octoprint_defect.pausing import Pausing
from octoprint_defect.routes import PERMISSIONS, Routes
from octoprint_defect.supervisor import Supervisor
from octoprint_defect.testpause import DryRun

_BUS_EVENTS = ("warning", "defect", "paused", "cancelled", "pause_failed", "reminder", "cannot_see")
_ASKED_OF_THE_PRINTER = ("status", "concerns", "pause", "is_ours", "resume", "cancel", "restore", "cool", "skip")
_TEND_EVERY = 2.0


class EdgeinferPlugin(
    Routes,
    octoprint.plugin.StartupPlugin,
    octoprint.plugin.ShutdownPlugin,
    octoprint.plugin.SettingsPlugin,
    octoprint.plugin.EventHandlerPlugin,
    octoprint.plugin.TemplatePlugin,
    octoprint.plugin.AssetPlugin,
):
    def initialize(self) -> None:
        self.settings_problem = None
        self.options = Options({})
        try:
            self.options = Options(self._stored())
        except EdgeinferError as error:
            self.settings_problem = f"the defaults are in use, because of a mistake in the settings: {error}"
        self._pausing = pausing = Pausing(
            self._printer,
            self._printer_profile_manager,
            lambda: self.options.spec,
            Path(self.get_plugin_data_folder()),
            self._find_cancel_objects,
        )
        self._unwatched, self._ending = unwatched.UnwatchedNotice(lambda: self.options.spec), threading.Event()
        handlers = {name: getattr(pausing, name) for name in _ASKED_OF_THE_PRINTER}
        handlers |= {"snapshot": webcam.snapshot, "event": self._hear, "start": self._start_child}
        handlers |= {"labels": self._labels, "job_path": self._job_path, "bed": self._bed}
        self.supervisor = Supervisor(handlers, lambda: self._refresh_pages("stopped"), self._logger)
        self.dry_run = DryRun(
            self._printer, self._file_manager, pausing, lambda file: self.supervisor.call("test_pause", 30, file=file)
        )

    def hooks(self) -> dict[str, Any]:
        def hook(name: str) -> Callable[..., Any]:
            """Hooks are collected before `initialize` has run, so they look `_pausing` up when called."""
            return lambda *args, **kwargs: getattr(self._pausing, name)(*args, **kwargs)

        return {
            "octoprint.access.permissions": lambda *_, **__: PERMISSIONS,
            "octoprint.events.register_custom_events": lambda *_, **__: list(_BUS_EVENTS),
            "octoprint.plugin.softwareupdate.check_config": lambda: updates.check_config(
                self.options.update_repository
            ),
            "octoprint.comm.protocol.scripts": hook("on_script"),
            "octoprint.comm.protocol.gcode.queuing": hook("on_queuing"),
            "octoprint.comm.protocol.gcode.queued": hook("on_queued"),
            "octoprint.comm.protocol.gcode.sending": hook("on_sending"),
            "octoprint.comm.protocol.gcode.received": hook("on_received"),
        }

    def on_after_startup(self) -> None:
        self.supervisor.start()
        threading.Thread(target=self._tend, name="edgeinfer-tending", daemon=True).start()

    def on_shutdown(self) -> None:
        self._ending.set()
        self.supervisor.stop()
        self._pausing.shut_down()
        self._unwatched.close(2)

    def on_event(self, event: str, payload: dict[str, Any] | None) -> None:
        self._pausing.on_event(event, payload or {})

    def _tend(self) -> None:
        """What must go on while there is no child."""
        job = self._pausing.job
        while not self._ending.wait(_TEND_EVERY):
            try:
                self._unwatched.see(time.monotonic(), job.id, job.state, self.supervisor.why_unwatched)
                self._pausing.tend()
            except Exception:
                self._logger.exception("Looking after the print failed")

    def _find_cancel_objects(self) -> Any:
        found = self._plugin_manager.get_plugin_info("cancelobject")
        return found.implementation if found and hasattr(found.implementation, "cancel_object") else None

    def _labels(self) -> dict[str, Any]:
        return self._pausing.labels() | {
            "job": self._pausing.job.id,
            "path": self._job_path(),
            "bed": self._bed()["bounds"],
        }

    def _job_path(self) -> str:
        """The child reads the file, where that takes nothing from OctoPrint's sending."""
        if not self._pausing.job.is_streamed:
            raise NotOffered(ON_THE_CARD)
        return str(self._file_manager.path_on_disk("local", self._printer.get_current_job()["file"]["path"]))

    def _bed(self) -> dict[str, Any]:
        return asdict(bed_of(self._printer_profile_manager.get_current_or_default()))

    def _start_child(self) -> dict[str, Any]:
        return {"settings": self.options.stored, "folder": self.get_plugin_data_folder()}

    def _hear(self, event: dict[str, Any]) -> None:
        self._logger.info(in_words(event))
        if event["event"] == "printer":
            self._unwatched.childs_word = event["state"]
        if event.get("about", "pause") != "pause":  # to other plugins and to pop-ups, a reminder means a paused printer
            return
        if event["event"] in _BUS_EVENTS:
            self._event_bus.fire(f"plugin_edgeinfer_{event['event']}", event)
        self._refresh_pages(event["event"])

    def _refresh_pages(self, cause: str = "") -> None:
        """Every client receives this, so it carries no content: pages ask a route, which checks their permission."""
        self._plugin_manager.send_plugin_message(self._identifier, {"cause": cause})

    def get_settings_defaults(self) -> dict[str, Any]:
        return dict(options.DEFAULTS)

    def get_settings_version(self) -> int:
        return options.VERSION

    def get_settings_restricted_paths(self) -> dict[str, list[list[str]]]:
        return {"never": [[name] for name in options.SECRETS], "admin": [[name] for name in options.FOR_ADMINS]}

    def on_settings_save(self, data: dict[str, Any]) -> None:
        # A restricted value reads as null, so null coming back means "unchanged". Only a test pause sets `tested`.
        hidden = (*options.SECRETS, *options.FOR_ADMINS)
        changes = {
            key: value
            for key, value in data.items()
            if key in options.DEFAULTS and (value is not None or key not in hidden)
        }
        changes.pop("tested", None)
        refused = []
        for group in [changes] if self._acceptable(changes) else [{key: value} for key, value in changes.items()]:
            try:
                self.change_settings(**group)
            except EdgeinferError as error:
                refused.append(f"{', '.join(group)} was not saved: {error}")
        self.settings_problem = "; ".join(refused) or None
        self._refresh_pages("settings" if refused else "")

    def _with(self, changes: dict[str, Any]) -> Options:
        """Notification URLs are checked only as they change: a stored one must not cost the other settings."""
        changed = Options(self._stored() | changes)
        if "notify" in changes:
            with unwatched.urls_unlogged():
                services(changed.spec.notify)
        return changed

    def _acceptable(self, changes: dict[str, Any]) -> bool:
        try:
            self._with(changes)
        except EdgeinferError:
            return False
        return True

    def change_settings(self, **changes: Any) -> None:
        changed = self._with(changes)
        for key, value in changes.items():
            self._settings.set([key], value)
        self._settings.save()
        self.options, self.settings_problem = changed, None
        self._refresh_pages()
        with contextlib.suppress(EdgeinferError):  # it is not running, or is still starting with the old settings
            if self.supervisor.call("configure", settings=changed.stored):
                return
        self.supervisor.restart()

    def _stored(self) -> dict[str, Any]:
        return {key: self._settings.get([key]) for key in options.DEFAULTS}

    def is_template_autoescaped(self) -> bool:
        return True

    def get_template_configs(self) -> list[dict[str, Any]]:
        return [
            {"type": "tab", "name": "Print watch", "custom_bindings": True},
            {"type": "settings", "name": "edgeinfer", "custom_bindings": False},
        ]

    def get_assets(self) -> dict[str, list[str]]:
        return {"js": ["js/octoprint.js"]}
