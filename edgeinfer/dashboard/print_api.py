"""What the page can ask of a print's watch."""

from __future__ import annotations

import contextlib
import functools
from collections import defaultdict
from dataclasses import asdict
from typing import Any

from edgeinfer.dashboard.camera_choice import CameraChoice
from edgeinfer.dashboard.decision import Decisions
from edgeinfer.dashboard.jobs_api import JobsApi, job_of
from edgeinfer.dashboard.outlook import job_outlook, outlook
from edgeinfer.dashboard.pictures import Pictures, stamp_of, thumbnail_stamp
from edgeinfer.dashboard.placing_api import PlacingApi
from edgeinfer.dashboard.watch_api import WatchApi
from edgeinfer.detect.check import operating_points
from edgeinfer.detect.ignoring import outlines
from edgeinfer.errors import EdgeinferError
from edgeinfer.pausing.machine import TEST
from edgeinfer.printers.base import BUSY, IDLE, PAUSED, PAUSING, PRINTING
from edgeinfer.records.downloads import measures_in
from edgeinfer.records.history import Record
from edgeinfer.records.record import PROGRESS
from edgeinfer.runtime.score_map import probability
from edgeinfer.watch import arming
from edgeinfer.watch.prints import PrintWatch
from edgeinfer.watch.snapshot import Snapshot

_ALERTS_SHOWN = 5
_AS_THEY_ARE = ("teach", "undo_teaching", "include_file", "install_include")
_WORTH_A_LINE = 0.25  # of a check's score, in which a half is where evidence begins to add up


class PrintApi(WatchApi):
    watch: PrintWatch

    def __init__(self, watch: PrintWatch) -> None:
        self.watch, self.pictures, records = watch, Pictures(watch), watch.records
        self._decisions, choice = Decisions(watch, self.pictures), CameraChoice(watch)
        self._placing, jobs = PlacingApi(watch), JobsApi(watch)
        watch.command("offer_links")
        self.questions = {
            "brief": self.brief,
            "live": self._live,
            "command": self._command,
            "orientation": lambda: asdict(watch.snapshot().cameras[0].orientation),
            "picture": self.pictures.newest,
            "thumbnail": self.pictures.thumbnail,
            "lock_camera": lambda device, locked: watch.command("lock_camera", device, locked),
            "cameras": choice.offer,
            "camera_picture": choice.picture,
            "camera_settings": choice.settings,
            "prints": lambda: {
                "prints": [row | {"measures": None} for row in records.listing()],
                "teaching": watch.command("teaching"),
            },
            "print": lambda identity: (
                _with_charts(records.one(identity)) | {"thresholds": _thresholds(watch.snapshot())}
            ),
            "print_frame": records.frame,
            "export_print": records.export,
            "timelapse": records.timelapse,
            "mark": lambda identity, outcome, frame: watch.command("mark", identity, outcome, frame),
            "note": records.set_note,
            "jobs": jobs.listing,
            "job": jobs.one,
            "job_table": jobs.table,
            "learn_job": jobs.learn,
            "forget_job": lambda key: watch.command("forget_job", key),
            "bed": self._placing.bed,
            "preview_placement": self._placing.preview,
            "place": self._placing.place,
            "placement_file": self._placing.file,
            **{name: functools.partial(watch.command, name) for name in _AS_THEY_ARE},
            "alert_picture": self._decisions.picture,
            "plate": self._decisions.plate,
            "skip": self._decisions.skip,
            "alert_of": lambda token: watch.command("alert_of_link", token),
            "linked_alert": self._decisions.describe,
            "require": self._decisions.require,
        }

    def brief(self) -> dict[str, Any]:
        return self._brief(self.watch.snapshot())

    def _brief(self, watch: Snapshot) -> dict[str, Any]:
        status = watch.status if watch.printer != IDLE else None
        return watch.state() | {
            "name": self.watch.name,
            "printer": watch.printer,
            "evidence": round(watch.evidence, 2),
            "file": status.file if status else "",
            "progress": status and status.progress,
            "seconds_left": status and status.seconds_left,
            "trouble": next(iter(watch.problems.values()), None),
            "thumbnail": thumbnail_stamp(watch),
            "last_day": self.watch.records.last_day(),
            "can_notify": bool(watch.spec.notify or watch.spec.mqtt),
        }

    def _live(self) -> dict[str, Any]:
        """Between prints, asking is what keeps pictures coming."""
        self.watch.command("glimpse")
        watch, alerts = self.watch.snapshot(), self._alerts()
        spec, pause, turned = watch.spec, watch.pause, watch.cameras[0].orientation
        latest = self.watch.records.latest()
        deciding = pause.alert if pause.holds and watch.printer == PAUSED else watch.alert and watch.alert.id
        is_alert = any(one["id"] == deciding for one in alerts)
        return self._brief(watch) | {
            "outlook": outlook(watch, alerts),
            "has_printer": watch.has_printer,
            "unreachable": watch.unreachable,
            "holds": pause.holds,
            "is_resuming": pause.is_resuming,
            "awaits_answer": watch.awaits_answer,
            "only_warns": watch.only_warns,
            "thresholds": _thresholds(watch),
            "raised_by": watch.raised_by,
            "job_outlook": job_outlook(watch),
            "is_food": spec.is_food,
            "design": self._placing.describe(watch),
            "test": {
                "state": watch.test.state,
                "reason": watch.test.failure,
                "holds": pause.holds and pause.by == TEST and not pause.is_resuming,
                "waiting": pause.holds and pause.by == TEST and watch.test.state == arming.PAUSED,
                "confirmed": watch.is_tested,
            },
            "decision": self._decisions.describe(deciding) if deciding and is_alert else None,
            "blind": watch.blind,
            "cameras": [
                {
                    "name": view.name,
                    "trouble": view.trouble,
                    "stamp": stamp_of(view),
                    "ignored": [box for at, one in watch.ignored if at == camera for box in outlines(one.places)],
                }
                for camera, view in enumerate(watch.cameras)
            ],
            "area": spec.area and turned.to_view(spec.area),
            "ignore": [turned.to_view(box) for box in spec.ignore],
            "print": latest and _with_charts(latest),
            "alerts": alerts,
            "problems": watch.problems,
            "broker_connected": watch.broker_connected,
            "usb_cameras": self.watch.command("camera_locks"),
            "model": watch.situation.models.detector.name,
        }

    def _alerts(self) -> list[Record]:
        with contextlib.suppress(EdgeinferError):  # the history reports its own trouble
            return self.watch.records.history.alerts(_ALERTS_SHOWN)
        return []

    def _command(self, command: str, alert: str | None = None) -> None:
        """What has already come about is no error, for a button is often pressed twice."""
        done = {"resume": (PRINTING, BUSY), "pause": (PAUSING, PAUSED)}.get(command, ())
        try:
            self.watch.obey(command, alert)
        except EdgeinferError:
            if (watch := self.watch.snapshot()).unreachable or watch.printer not in done:
                raise


def _thresholds(watch: Snapshot) -> dict[str, float]:
    model = watch.situation.models.detector
    zero, to_defect = operating_points((model.second_look or model).thresholds, watch.spec.sensitivity)
    return {"warning": probability(zero), "defect": probability(zero + to_defect)}


def _with_charts(shown: Record) -> Record:
    """The looks are in the detector's score already. Any other check gets a line once it has had something to say."""
    lines = defaultdict[str, list[list[float]]](list)
    for (seconds, _), details in zip(shown["points"], shown["details"], strict=True):
        for check, score in details.items():
            if check != PROGRESS and not check.endswith(" look"):
                lines[check].append([seconds, score])
    checks = {check: line for check, line in lines.items() if max(score for _, score in line) >= _WORTH_A_LINE}
    measures = [*map(measures_in, shown["measures"])]
    return shown | {"details": None, "checks": checks, "measures": measures, "job_key": job_of(shown)}
