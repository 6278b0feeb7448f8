"""The one line that says what a watch would do now, and why."""

from __future__ import annotations

from typing import Any

UNTESTED = "no test pause is confirmed yet"
_WOULD = {"pause": "pause the print", "cancel": "cancel the print"}
_URGENCY = ("defect", "paused", "cannot_see", "unavailable", "warning", "watching", "idle")


def outlook(live: dict[str, Any]) -> str:
    state, only_warns = live["state"], live.get("only_warns")
    if state == "unavailable":
        return f"It would not notice a failure: {live['reason']}."
    if live["unreachable"]:
        return f"It cannot stop the printer: {live['unreachable']}."
    if state == "paused":
        paused = "edgeinfer has paused the print" if live["holds"] else "The print was paused by somebody else"
        return f"{paused}. Nothing is judged until it goes on."
    alert: dict[str, Any] = next((one for one in live["alerts"] if one["id"] == live["alert"]), {})
    if alert.get("outcome") == "pause_failed":
        return "The printer did not stop when it was asked to. Go to it."
    if blind := live["blind"]:
        return f"It would not notice a failure: {blind}."
    if live["muted"]:
        return "It would do nothing, because it is muted until this print ends."
    if live["stopping"]:
        return "It has asked the printer to stop."
    would = _WOULD.get(live["action"]) or "only warn" + (
        f", because {only_warns}" if only_warns else ", as it is set to"
    )
    if state == "defect" and alert.get("action") == "warn" and live["action"] != "warn":
        return "It only warns of this, because the check that saw it may not stop a print."
    if state == "idle":
        return f"When a print runs and fails, it will {would}."
    if live["waiting"]:
        return f"It raises no alarm yet, because {live['waiting']}. After that it will {would}."
    return f"On a failure it will {would}."


def worst_first(briefs: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Within a state, evidence counts in quarters, so that cards do not trade places with every frame."""

    def urgency(one: dict[str, Any]) -> tuple[Any, ...]:
        return _URGENCY.index(one["state"]), -int(4 * one.get("evidence", 0)), not one.get("trouble"), one["name"]

    return sorted(briefs, key=urgency)
