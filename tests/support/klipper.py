"""A stand-in for Klipper on its API socket: objects, macros without templates, and a log of the commands that ran."""

import contextlib
import json
import socket
import threading

# Shaped like the Ender-3 V3's: PAUSE wraps the built-in, and heats through a second macro.
STOCK_MACROS = {
    "gcode_macro PAUSE": {"rename_existing": "PAUSE_BASE", "gcode": "\nPAUSE_BASE\n_STANDBY\nG1 Z50"},
    "gcode_macro _STANDBY": {"gcode": "\nM104 S140"},
    "gcode_macro RESUME": {"rename_existing": "RESUME_BASE", "gcode": "\nM109 S200\nRESUME_BASE"},
}
_ENDPOINTS = ["info", "objects/list", "objects/query", "objects/subscribe", "gcode/script", "gcode/subscribe_output"]


class Klipper:
    def __init__(self, path):
        self.reset({})
        self._listener = socket.socket(socket.AF_UNIX)
        self._listener.bind(str(path))
        self._listener.listen()
        threading.Thread(target=self._serve, daemon=True).start()

    def reset(self, macros, state="standby", z=20):
        self.macros, self.ran = macros, []
        self.objects = {
            "webhooks": {"state": "ready", "state_message": "ready"},
            "print_stats": {"state": state, "filename": "part.gcode", "print_duration": 0},
            "toolhead": {
                "axis_minimum": [-5, 0, -2],
                "axis_maximum": [220, 220, 250],
                "position": [80, 90, z],
                "homed_axes": "xyz",
            },
            "gcode_move": {"gcode_position": [80, 90, z]},
            "configfile": {"config": macros | {"idle_timeout": {"timeout": "900"}}},
            **{name: {} for name in ("virtual_sdcard", "display_status", "pause_resume", "extruder")},
        }

    @property
    def state(self):
        return self.objects["print_stats"]["state"]

    def _serve(self):
        connection, pending = self._listener.accept()[0], b""
        with contextlib.suppress(OSError):
            while data := connection.recv(65536):
                *requests, pending = (pending + data).split(b"\x03")
                for request in map(json.loads, requests):
                    result = self._answer(request["method"], request.get("params") or {})
                    connection.sendall(json.dumps({"id": request["id"], "result": result}).encode() + b"\x03")

    def _answer(self, method, params):
        if method in ("objects/query", "objects/subscribe"):
            return {"eventtime": 1.0, "status": {name: self.objects.get(name, {}) for name in params["objects"]}}
        if method == "gcode/script":
            self._run(params["script"])
        answers = {
            "info": {
                "state": "ready",
                "state_message": "ready",
                "software_version": "stand-in",
                "klipper_path": "/",
                "python_path": "/",
            },
            "list_endpoints": {"endpoints": _ENDPOINTS},
            "objects/list": {"objects": list(self.objects)},
        }
        return answers.get(method, {})

    def _run(self, script):
        for line in filter(None, script.splitlines()):
            if macro := self.macros.get(f"gcode_macro {line}"):
                self._run(macro["gcode"])
                continue
            self.ran.append(line)
            states = {"PAUSE": "paused", "RESUME": "printing", "CANCEL_PRINT": "cancelled"}
            self.objects["print_stats"]["state"] = states.get(line.removesuffix("_BASE"), self.state)
