"""The dashboard's routes. Those under api/ are for its own page alone, and name their watch with ?watch=NAME."""

from __future__ import annotations

import io
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import flask
from werkzeug.utils import secure_filename

from edgeinfer.dashboard import job_routes  # noqa: F401  it fills the table
from edgeinfer.dashboard.deployment import Deployment, Login, Role
from edgeinfer.dashboard.setup_routes import editing
from edgeinfer.dashboard.table import LINK, ROUTES, Call, Guard, Route, assets, route
from edgeinfer.errors import EdgeinferError, require_choice
from edgeinfer.printers.registry import KINDS
from edgeinfer.settings.spec import SETTINGS
from edgeinfer.sources.view import Box, Orientation

STRANGER, VIEWER, OPERATOR, OWNER = Role
_COMMANDS = (
    "mute",
    "unmute",
    "pause",
    "resume",
    "cancel",
    "false_alarm",
    "real_failure",
    "undo",
    "seen",
    "stop_ignoring",
)
_URGENCY = ("defect", "paused", "cannot_see", "unavailable", "warning", "watching", "idle")
_TYPES = {"js": "text/javascript", "css": "text/css", "svg": "image/svg+xml"}


def mount(blueprint: flask.Blueprint, deployment: Deployment, login: Login) -> None:
    guard = Guard(deployment, login)
    assets()

    def guarded(one: Route) -> Callable[..., flask.Response]:
        return lambda **_parts_of_the_path: guard.serve(one)

    for one in ROUTES:
        view = guarded(one)
        blueprint.add_url_rule(one.rule, one.view.__name__, view, methods=[one.method], provide_automatic_options=False)


@route("GET", "/", VIEWER, page="index.html")
def page(call: Call) -> None: ...


@route("GET", "/embed", VIEWER, page="embed.html")
def embedded_page(call: Call) -> None: ...


@route("GET", "/alert", LINK, page="alert.html")
def linked_page(call: Call) -> None: ...


@route("GET", "/assets/<file>", STRANGER)
def asset(call: Call) -> flask.Response:
    name = call.text("file")
    if name not in assets() or (kind := _TYPES.get(name.rpartition(".")[2])) is None:
        flask.abort(404)
    response = flask.Response(assets()[name], mimetype=kind, headers={"Cache-Control": "no-cache"})
    response.add_etag()
    response.make_conditional(flask.request)
    return response


@route("GET", "/api/session", STRANGER)
def session(call: Call) -> dict[str, Any]:
    return {"role": call.login.role().name.lower(), **call.login.describe()}


def _urgency(watch: dict[str, Any]) -> tuple[Any, ...]:
    """Within a state, evidence counts in quarters, so that cards do not trade places with every frame."""
    is_plain = not (watch.get("trouble") or watch.get("ignoring"))
    return _URGENCY.index(watch["state"]), -int(4 * watch.get("evidence", 0)), is_plain, watch["name"]


@route("GET", "/api/grid", VIEWER)
def grid(call: Call) -> dict[str, Any]:
    deployment = call.deployment
    return {
        "watches": sorted(deployment.grid(), key=_urgency),
        "problems": deployment.problems(),
        "can_add": deployment.can_add,
        "kinds": [*KINDS],
        "last_change": deployment.describe_last_change() if call.login.role() == OWNER else None,
    }


@route("GET", "/api/live", VIEWER)
def live(call: Call) -> dict[str, Any]:
    return call.deployment.live(call.name)


@route("GET", "/api/picture", VIEWER)
def live_picture(call: Call) -> Any:
    return call.ask("picture", camera=call.number("camera"), heat=not call.number("plain"))


@route("GET", "/api/thumbnail", VIEWER)
def thumbnail(call: Call) -> Any:
    return call.ask("thumbnail")


@route("GET", "/api/alert-picture", VIEWER)
def picture_of_alert(call: Call) -> Any:
    return _alert_picture(call)


def _alert_picture(call: Call) -> Any:
    kind = call.text("kind") if "kind" in call.given else "marked"
    return call.ask("alert_picture", alert=call.text("alert"), kind=kind, number=call.number("number"))


@route("GET", "/api/plate", OPERATOR, is_slow=True)
def plate(call: Call) -> Any:
    return call.ask("plate")


@route("POST", "/api/skip", OPERATOR)
def skip(call: Call) -> None:
    call.ask("skip", parts=_parts(call))


def _parts(call: Call) -> list[str]:
    if not (
        isinstance(parts := call.given.get("parts"), list) and parts and all(isinstance(one, str) for one in parts)
    ):
        raise EdgeinferError("choose the part to skip")
    return parts


@route("POST", "/api/command", OPERATOR)
def obey(call: Call) -> None:
    require_choice("the command", call.text("command"), _COMMANDS)
    call.ask("command", command=call.text("command"), alert=call.text("alert") if "alert" in call.given else None)


@route("POST", "/api/areas", OPERATOR)
def areas(call: Call) -> None:
    """Areas are drawn on the turned picture and stored for the camera's own, so they survive a change of flips."""
    require_choice("the kind of area", kind := call.text("kind"), ("area", "ignore"))
    turned = Orientation(**call.ask("orientation"))
    box = Box(*(round(side, 4) for side in turned.to_camera(Box.parse(call.given.get("box")))))
    with editing:
        ignored = call.deployment.spec(call.name).ignore
        others = [one for one in ignored if max(abs(a - b) for a, b in zip(one, box, strict=True)) > 1e-3]
        if call.given.get("remove"):
            change: dict[str, Any] = {"area": None} if kind == "area" else {"ignore": tuple(others)}
        else:
            change = {kind: SETTINGS[kind].checked(kind, box if kind == "area" else [*others, box])}
            if replace(call.deployment.spec(call.name), **change).ignores_everything:
                raise EdgeinferError("then all of the print area would be ignored, and no failure could be seen")
        call.deployment.change(call.name, change)


@route("POST", "/api/camera-lock", OPERATOR, is_slow=True)
def camera_lock(call: Call) -> None:
    call.ask("lock_camera", device=call.text("device"), locked=bool(call.given.get("locked")))


@route("GET", "/api/prints", VIEWER)
def prints(call: Call) -> Any:
    return call.ask("prints")


@route("GET", "/api/print", VIEWER)
def one_print(call: Call) -> Any:
    return call.ask("print", identity=call.text("id"))


@route("GET", "/api/print-frame", VIEWER)
def print_frame(call: Call) -> Any:
    return call.ask("print_frame", identity=call.text("id"), frame=call.text("frame"))


@route("GET", "/api/print-export", VIEWER, is_slow=True)
def print_export(call: Call) -> flask.Response:
    export = io.BytesIO(call.ask("export_print", identity=call.text("id")))
    return flask.send_file(export, "application/zip", True, f"{_name_of_print(call)}.zip")


def _name_of_print(call: Call) -> str:
    """Its file's name, as far as any disk takes it, and its id, which no other print has."""
    file = (call.ask("print", identity=call.text("id")).get("file") or "").rpartition("/")[2]
    return secure_filename(f"{secure_filename(file.partition('.')[0])[:80] or 'print'}-{call.text('id')}")


@route("GET", "/api/print-timelapse", VIEWER, is_slow=True)
def print_timelapse(call: Call) -> flask.Response:
    gif = io.BytesIO(call.ask("timelapse", identity=call.text("id")))
    return flask.send_file(gif, "image/gif", True, f"{_name_of_print(call)}.gif")


@route("POST", "/api/mark", OPERATOR)
def mark(call: Call) -> None:
    outcome, frame = (None if call.given.get(key) is None else call.text(key) for key in ("outcome", "frame"))
    call.ask("mark", identity=call.text("id"), outcome=outcome, frame=frame)


@route("POST", "/api/teach", OPERATOR)
def teach(call: Call) -> None:
    call.ask("undo_teaching" if call.given.get("undo") else "teach")


@route("GET", "/api/reviews", VIEWER)
def reviews(call: Call) -> Any:
    return call.ask("reviews", everything=bool(call.number("all")))


@route("GET", "/api/result-picture", VIEWER)
def result_picture(call: Call) -> Any:
    return call.ask("result_picture", identity=call.text("id"))


@route("POST", "/api/review", OPERATOR)
def review(call: Call) -> None:
    call.ask("review", identity=call.text("id"), label=None if call.given.get("label") is None else call.text("label"))


@route("GET", "/api/reviews-export", VIEWER, is_slow=True)
def reviews_export(call: Call) -> flask.Response:
    return flask.send_file(call.ask("export_reviews"), "application/zip", True, "training.zip")


@route("GET", "/api/link", LINK)
def linked_alert(call: Call) -> Any:
    return call.ask("linked_alert", alert=call.text("alert"))


@route("GET", "/api/link-picture", LINK)
def linked_picture(call: Call) -> Any:
    return _alert_picture(call)


@route("GET", "/api/link-plate", LINK, is_slow=True)
def linked_plate(call: Call) -> Any:
    call.ask("require", alert=call.text("alert"), command="skip")
    return call.ask("plate")


@route("POST", "/api/link", LINK)
def linked_command(call: Call) -> None:
    named = {"alert": call.text("alert"), "command": call.text("command")}
    call.ask("require", **named)
    call.ask("skip", parts=_parts(call)) if named["command"] == "skip" else call.ask("command", **named)
