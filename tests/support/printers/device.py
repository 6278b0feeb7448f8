"""A device behind a hook, as docs/printers.md tells its owner to write one: a small server, or a shell script."""

import json
import os
import shlex

from tests.support.printers.machine import Machine, spawn
from tests.support.servers import http_server

_STATES = {"stopped": "idle", "finished": "idle", "starting": "busy", "resuming": "busy", "stopping": "busy"}
_SCRIPT = """#!/bin/sh
cd "$(dirname "$0")"
[ "$1" = status ] && exec cat status.json
printf '%s %s\\n' "$1" "$EDGEINFER_JOB" > asked
read -r answer < answered
[ "$answer" = done ] || { echo "$answer" >&2; exit 1; }
"""


class _Device(Machine):
    secret = "hook-key-51f0"

    def _status(self):
        state, job = _STATES.get(self.state, self.state), self.job
        told = {"job": job.number, "file": job.file, "progress": job.percent / 100, "elapsed": job.seconds}
        return json.dumps({"state": state, "heating": self.nozzle[0] < 200, **told})

    def _run(self, command, job):
        self.commands.append(command)
        return job == str(self.job.number) and self.obey(command)


class WebDevice(_Device):
    def __init__(self, folder=None):
        super().__init__()
        url = self.enter_context(http_server(self._answer))
        self.settings = {"printer": f"hook+{url}/rig", "api_key": self.secret}

    def _answer(self, request):
        if request.headers["X-Api-Key"] != self.secret:
            request.reply(status=401)
        elif (request.command, request.path) == ("GET", "/rig/status"):
            request.reply(self._status().encode())
        else:
            job = json.loads(request.rfile.read(int(request.headers["Content-Length"])))["job"]
            request.reply(b"OK", 200 if self._run(request.path.removeprefix("/rig/"), job) else 409)


class CommandDevice(_Device):
    """The script speaks to this object through named pipes."""

    def __init__(self, folder):
        super().__init__()
        self._folder = folder / "my rig"
        self._folder.mkdir(parents=True)
        script = self._folder / "hook"
        script.write_text(_SCRIPT)
        script.chmod(0o755)
        for name in ("asked", "answered"):
            os.mkfifo(self._folder / name)
        self.changed()
        spawn(self._attend)
        self.callback((self._folder / "asked").write_text, "")
        self.settings = {"printer": "hook://rig", "hook_command": shlex.quote(str(script)), "api_key": self.secret}

    def changed(self):
        (self._folder / "new").write_text(self._status())
        (self._folder / "new").replace(self._folder / "status.json")

    def _attend(self):
        while asked := (self._folder / "asked").read_text().split():
            (self._folder / "answered").write_text("done\n" if self._run(*asked) else "not now\n")
