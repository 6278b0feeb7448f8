"""Which events reach the owner's phone: in what words, how loudly, with which link, and in place of what."""

from __future__ import annotations

from typing import NamedTuple

from edgeinfer.events import (
    URGENT,
    Event,
    deadline_in_words,
    duration_in_words,
    ending_in_words,
    gap_in_words,
    print_in_words,
    reminder_in_words,
)

LOUD, NORMAL, QUIET = "loud", "normal", "quiet"

_NEXT = {"pause": "Pausing the printer.", "cancel": "Cancelling the print.", "warn": "The print goes on."}
_SUSPICIONS = {
    "job": "the print differs from its good runs",
    "design": "the part is not as its G-code says",
    "clog": "the nozzle may be clogged",
}
_STILL = {"pause": "the print is still paused", "defect": "the print is still failing", "warning": "the warning stands"}
_KINDS = {"watched_again": "success", "print_watched": "info", "print_ended": "info"}
_WITH_LINK = ("reminder", "deadline", "ignoring", "runout", "other_pause")
_END_THE_WAIT = ("resumed", "cancelled", "switched_off", "shutdown", "print_ended")


class Wording(NamedTuple):
    title: str
    body: str
    kind: str
    """Apprise's kind of message, which gives it a colour or an icon."""
    volume: str


def wording(event: Event) -> Wording | None:
    """None for an event that the owner is not told of."""
    if (told := _title_and_sentences(event)) is None:
        return None
    kind, (title, *sentences) = event["event"], told
    if event.get("deadline") and kind != "switched_off":
        sentences.append(_sentence(deadline_in_words(event["deadline"])))
    if event.get("caution"):
        sentences.append(f"Caution: {_without_details(event['caution']).rstrip('.')}.")
    body = " ".join(filter(None, sentences))
    if kind in URGENT or (kind == "reminder" and event.get("level") == "defect"):
        return Wording(title, body, "failure", LOUD)
    return Wording(title, body, _KINDS.get(kind, "warning"), NORMAL if kind == "unwatched" else QUIET)


def link_target(event: Event) -> str | None:
    """The alert that the notice links to, "" for the dashboard itself, or None for no link."""
    if event["event"] in ("warning", "defect"):
        return str(event["id"])
    return event.get("alert") or ("" if event["event"] in _WITH_LINK else None)


def subject_of(event: Event) -> str:
    return f"warning {event['id']}" if event["event"] == "warning" else str(event["event"])


def outdated_by(event: Event) -> tuple[str, ...]:
    """The subjects of the notices that are no longer worth sending."""
    kind = event["event"]
    if kind == "defect":
        return (f"warning {event['id']}",)
    if kind in _END_THE_WAIT:
        return "reminder", "deadline"
    return (kind,) if kind in ("reminder", "deadline") else ()


def _without_details(caution: str) -> str:
    return caution.partition("\n")[0]


def _sentence(clause: str) -> str:
    return f"{clause[:1].upper()}{clause[1:].rstrip('.')}."


def _sighting(alert: Event) -> tuple[str, ...]:
    seer = f"The camera {alert['camera']}" if alert.get("camera") else "It"
    file, progress = alert.get("file"), alert.get("progress")
    if progress is None:
        place = f"The file is {file}." if file else ""
    else:
        place = f"{file or 'The print'} is {min(progress, 0.99):.0%} done."
    return f"{seer} sees {alert['reason'].rstrip('.')}.", _NEXT[alert.get("action", "warn")], place


def _title_and_sentences(event: Event) -> tuple[str, ...] | None:
    reason, lasted = str(event.get("reason", "")).rstrip("."), duration_in_words(60 * event.get("minutes", 0))
    match event["event"]:
        case "warning":
            return _SUSPICIONS.get(event.get("cause", ""), "the print may be failing"), *_sighting(event)
        case "defect" if event.get("grown"):
            return "the failure has grown", "What you resumed on has grown well beyond what you saw.", *_sighting(event)
        case "defect":
            return "the print is failing", *_sighting(event)
        case "pause_failed":
            return "the printer did not stop", f"Go to the printer: {reason}."
        case "paused" | "cancelled" if event.get("late"):
            return "the printer stopped after all", f"The print is now {event['event']}."
        case "paused" if event.get("deadline") and event.get("by") == "edgeinfer":
            return "the print is paused", "The print waits for your answer."
        case "reminder":
            return (
                _STILL[event.get("about", "pause")],
                _sentence(reminder_in_words(event)),
                'To stop these reminders, answer it or press "I have seen it".',
            )
        case "deadline":
            return "the printer switches off soon", f"You have {lasted} left to resume the print."
        case "switched_off":
            return "the printer has switched off", "The pause lasted too long, and the print is lost."
        case "cooled":
            return (
                "the nozzle is cooling",
                "The nozzle was switched off, since nobody answered.",
                "The bed stays warm, and Resume heats the nozzle first.",
            )
        case "runout":
            return "the filament has run out", "The printer is paused. Load filament, and then resume the print."
        case "other_pause":
            return "the print is paused", f"The printer has been paused for {lasted}, and edgeinfer did not pause it."
        case "shutdown":
            return "the printer has shut down", f"The printer halted during a print: {reason}."
        case "ignoring":
            return (
                "something is being ignored",
                _sentence(reason),
                'edgeinfer will not pause for it. To change that, press "Stop ignoring" on the page.',
            )
        case "unwatched" if "seconds" in event:
            return "the print was not watched", _sentence(gap_in_words(event))
        case "unwatched":
            return "the print is not watched", f"Nothing is being watched: {reason}."
        case "watched_again":
            return "the print is watched again", "Watching has resumed."
        case "print_watched":
            return "watching this print", f"{event['file'] or 'The print'} is being watched."
        case "print_ended":
            return ending_in_words(event), f"{event['file'] or 'The print'}: {print_in_words(event)}."
        case "caution":
            return "caution", _sentence(_without_details(reason))
    return None
