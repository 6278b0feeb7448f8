"""The routes behind Jobs, placing the camera, and Klipper's include file."""

from __future__ import annotations

import io
from typing import Any

import flask
from werkzeug.utils import secure_filename

from edgeinfer.dashboard.deployment import Role
from edgeinfer.dashboard.table import Call, route
from edgeinfer.errors import EdgeinferError

_, VIEWER, OPERATOR, OWNER = Role


@route("GET", "/api/jobs", VIEWER)
def jobs(call: Call) -> Any:
    return call.ask("jobs")


@route("GET", "/api/job", VIEWER)
def one_job(call: Call) -> Any:
    return call.ask("job", key=call.text("key"))


@route("GET", "/api/job-table", VIEWER, is_slow=True)
def job_table(call: Call) -> flask.Response:
    key, over_time = call.text("key"), bool(call.number("over_time"))
    name = secure_filename(call.ask("job", key=key)["file"].rpartition(".")[0])[:80] or "job"
    table = io.BytesIO(call.ask("job_table", key=key, over_time=over_time))
    return flask.send_file(table, "text/csv", True, f"{name}-{'measures' if over_time else 'runs'}.csv")


@route("POST", "/api/learn-job", OPERATOR)
def learn_job(call: Call) -> None:
    call.ask("forget_job" if call.given.get("forget") else "learn_job", key=call.text("key"))


@route("POST", "/api/note", OPERATOR)
def note(call: Call) -> None:
    if not isinstance(text := call.given.get("note"), str):
        raise EdgeinferError("give the note as text")
    call.ask("note", identity=call.text("id"), note=" ".join(text.split()))


@route("GET", "/api/bed", OPERATOR, is_slow=True)
def bed(call: Call) -> Any:
    return call.ask("bed")


@route("POST", "/api/placement-preview", OPERATOR)
def placement_preview(call: Call) -> Any:
    return call.ask("preview_placement", **{key: call.given.get(key) for key in ("taps", "bed", "bounds", "head")})


@route("POST", "/api/placement", OPERATOR)
def placement(call: Call) -> None:
    taps = None if call.given.get("remove") is True else call.given.get("taps") or []
    call.ask("place", taps=taps, bed=call.given.get("bed"))


@route("GET", "/api/placement-file", VIEWER)
def placement_file(call: Call) -> flask.Response:
    return flask.send_file(io.BytesIO(call.ask("placement_file")), "application/json", True, "placement.json")


@route("GET", "/api/include-file", OWNER, is_slow=True)
def include_file(call: Call) -> Any:
    return call.ask("include_file")


@route("POST", "/api/include-install", OWNER)
def install_include(call: Call) -> None:
    if call.given.get("consent") is not True:
        raise EdgeinferError("this changes printer.cfg and restarts Klipper, so it needs your consent")
    call.ask("install_include")
