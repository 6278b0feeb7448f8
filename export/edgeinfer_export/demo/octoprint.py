"""A real OctoPrint with its virtual printer, set up so that it contacts nothing beyond this machine."""

from __future__ import annotations

import os
import secrets
import subprocess
import sys
from pathlib import Path
from typing import Any

import requests
import yaml

from edgeinfer.errors import EdgeinferError
from edgeinfer_export.demo.loopback import HOST, free_port, wait_for

USER = "demo"
# Turning the online check off makes OctoPrint assume that it is online, so each plugin that fetches goes too.
_FETCHERS = (
    "achievements announcements discovery errortracking health_check pi_support pluginmanager softwareupdate tracking"
)


def offline_config(snapshot_url: str) -> dict[str, Any]:
    off = {"enabled": False}
    return {
        "server": {
            "host": HOST,
            "firstRun": False,
            "ignoreIncompleteStartup": True,  # or a killed start comes back in safe mode, without our plugin
            "seenWizards": {"corewizard": 4, "classicwebcam": 1, "file_check": 1, "backup": None},
            **{check: dict(off) for check in ("onlineCheck", "pluginBlacklist", "pluginBlocklist", "pythonEolCheck")},
        },
        "plugins": {
            "_disabled": _FETCHERS.split(),
            "tracking": dict(off),
            "errortracking": off | {"enabled_unreleased": False},
            "classicwebcam": {"_config_version": 1, "streamWebrtcIceServers": [], "snapshot": snapshot_url},
            "virtual_printer": {"_config_version": 1, "enabled": True, "simulated_errors": [], "sendBusy": True},
        },
        "webcam": {"timelapseEnabled": False},
    }


def long_job(moves: int = 20_000, preamble: str = "") -> str:
    """Squares of short extruding moves: over half an hour, even at the virtual printer's tenfold speed."""
    corners = ((90, 90), (110, 90), (110, 110), (90, 110))
    path = [f"G1 X{corners[i % 4][0]} Y{corners[i % 4][1]} E{0.5 * (i + 1):.1f}" for i in range(moves)]
    return "\n".join(["G21", "G90", "M82", preamble, "G28", "G92 E0", "G1 Z0.3 F1200", *path, ""])


class VirtualOctoPrint:
    def __init__(
        self,
        folder: Path,
        config: dict[str, Any],
        python: str = sys.executable,
        environment: dict[str, str] | None = None,
    ) -> None:
        self.folder, self.port = folder, free_port()
        self.url = f"http://{HOST}:{self.port}"
        self.password, self.key = secrets.token_urlsafe(9).replace("-", "x"), secrets.token_hex(16)
        self._command = [python, "-P", "-m", "octoprint", "--basedir", str(folder)]
        self._environment = os.environ | (environment or {})
        self.session = requests.Session()
        self.session.trust_env = False
        self.session.headers["X-Api-Key"] = self.key
        (folder / "plugins").mkdir(parents=True, exist_ok=True)
        (folder / "config.yaml").write_text(yaml.safe_dump(config))
        self._add_user()
        self.start()

    def _add_user(self) -> None:
        added = subprocess.run(
            [*self._command, "user", "add", "--admin", "--password", self.password, USER],
            capture_output=True,
            text=True,
        )
        if added.returncode:
            raise EdgeinferError(f"OctoPrint does not run: {(added.stderr.strip().splitlines() or ['no message'])[-1]}")
        users = yaml.safe_load((self.folder / "users.yaml").read_text())
        users[USER]["apikey"] = self.key
        (self.folder / "users.yaml").write_text(yaml.safe_dump(users))

    def start(self) -> None:
        as_root = ["--iknowwhatimdoing"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
        with (self.folder / "console.log").open("ab") as log:
            command = [*self._command, "serve", "--host", HOST, "--port", str(self.port), *as_root]
            self.process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, env=self._environment
            )
        try:
            wait_for("OctoPrint to start", self._is_up, 180)
        except BaseException:
            self.close()
            raise

    def _is_up(self) -> bool:
        if self.process.poll() is not None:
            raise EdgeinferError(
                f"OctoPrint stopped: {(self.folder / 'console.log').read_text().strip().splitlines()[-1:]}"
            )
        try:
            return "api" in self.session.get(f"{self.url}/api/version", timeout=2).json()
        except requests.RequestException:
            return False

    def call(self, path: str, body: dict[str, Any] | None = None, **options: Any) -> Any:
        try:
            response = self.session.request(
                "POST" if body is not None or options else "GET", self.url + path, json=body, timeout=60, **options
            )
        except requests.RequestException as error:
            raise EdgeinferError("OctoPrint has stopped answering") from error
        if not response.ok:
            raise EdgeinferError(f"OctoPrint answers {response.status_code} to {path}: {response.text.strip()[:200]}")
        return response.json() if response.content else None

    def state(self) -> str:
        return str(self.call("/api/job")["state"])

    def wait_for_state(self, state: str) -> None:
        wait_for(f"the printer to be {state}", lambda: self.state() == state)

    def plugin_status(self) -> dict[str, Any]:
        return dict(self.call("/plugin/edgeinfer/status"))

    def connect(self) -> None:
        self.call("/api/connection", {"command": "connect", "port": "VIRTUAL", "baudrate": 115200})
        self.wait_for_state("Operational")

    def start_print(self, gcode: str) -> None:
        self.call("/api/files/local", files={"file": ("part.gcode", gcode)}, data={"print": "true"})
        wait_for("the print to start", lambda: self.state() not in ("Operational", "Starting"))

    def close(self) -> None:
        self.process.terminate()
        try:
            self.process.wait(20)
        except subprocess.TimeoutExpired:
            self.process.kill()
            self.process.wait()
