"""The one way to turn a spec into a running watch."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace

import numpy as np

import edgeinfer
from edgeinfer.errors import EdgeinferError, one_line
from edgeinfer.events import Events, Listener
from edgeinfer.files import remove_drafts
from edgeinfer.lab.analyser import Analyser
from edgeinfer.printers.base import Printer
from edgeinfer.printers.registry import open_printer
from edgeinfer.runtime.model import Model
from edgeinfer.settings.spec import DEFAULT_LAB_NAME, DEFAULT_NAME, WatchSpec
from edgeinfer.sources.opening import is_recording
from edgeinfer.watch import control
from edgeinfer.watch.cameras import NamedCamera, cameras_of
from edgeinfer.watch.handle import Handle
from edgeinfer.watch.lab import LabWatch
from edgeinfer.watch.pace import Pace
from edgeinfer.watch.prints import PrintWatch


def load_model(spec: WatchSpec) -> Model:
    model = edgeinfer.load(spec.model_name)
    if model.is_for_prints:  # a kernel stage compiles now, and not when the print starts
        model.of_whole(np.zeros((180, 320, 3), np.uint8))
    return model


def check_fit(spec: WatchSpec, model: Model) -> None:
    if model.is_for_prints:
        if given := next((name for name in ("csv", "pictures", "once") if getattr(spec, name)), None):
            raise EdgeinferError(f"{given} is for lab models, and {model.name} watches prints")
        if spec.camera and is_recording(spec.source or ""):
            raise EdgeinferError("a recording cannot be watched together with a camera")
        if spec.gcode and spec.has_printer:  # its next print would be checked against the wrong file
            raise EdgeinferError("gcode is for a replay: with a printer, each print's own G-code is fetched")
    elif spec.job or spec.record or spec.gcode or spec.placement:
        raise EdgeinferError(f"job, record, gcode and placement are for prints, and {model.name} is a lab model")
    elif spec.has_printer:
        raise EdgeinferError(f"{model.name} is a lab model, and cannot watch a printer")
    elif spec.camera or not spec.source:
        raise EdgeinferError(f"{model.name} is a lab model, and takes one source")
    else:
        Analyser(model, spec.bit_depth, spec.microns_per_pixel)


def completed(spec: WatchSpec, model: Model) -> WatchSpec:
    """With its name and folder. A print's watch without a printer keeps nothing unless it is told where."""
    name = spec.name or (DEFAULT_NAME if model.is_for_prints else DEFAULT_LAB_NAME)
    keeps = spec.has_printer or not model.is_for_prints
    return replace(spec, name=name, data=spec.data or (control.default_folder(name) if keeps else None))


def start(
    spec: WatchSpec,
    listener: Listener,
    *,
    model: Model | None = None,
    printer: Printer | None = None,
    camera: NamedCamera | None = None,
    pace: Callable[[], Pace] = Pace,
    was_tested: bool | None = None,
    patient: bool = True,
    delay: float = 0,
    between_frames: Callable[[], object] = lambda: None,
    attach: Callable[[Handle], object] = lambda watch: None,
) -> Handle:
    """A farm brings its shared `model` and its `pace`, and the plugin OctoPrint's `printer`, `camera` and `was_tested`.

    A watch that is not `patient` ends on a source that is wrong from the start. A recording or a lab's folder calls
    `between_frames`, which may wait for a slow reader. A dashboard can `attach` itself before the first frame.
    """
    model = model or load_model(spec)
    check_fit(spec, model)
    spec, events = completed(spec, model), Events(listener)
    printer = printer or open_printer(spec)
    with ExitStack() as undo:
        socket = None
        if spec.data is not None:
            try:
                socket = control.claim(spec.data)
                undo.callback(control.release, socket)
                remove_drafts(spec.data)
            except OSError as error:  # a read-only folder must not leave a print unwatched
                why = f"cannot write in {spec.data} ({one_line(error).lower()})"
                events.problem("data folder", f"{why}: `edgeinfer control` will not reach this watch")
        watch: Handle
        if model.is_for_prints:
            if is_recording(spec.source or ""):
                camera = NamedCamera("the recording", None)
            cameras = [camera] if camera else cameras_of(spec, printer)
            watch = PrintWatch(spec, events, model, printer, cameras, pace=pace, was_tested=was_tested)
        else:
            watch = LabWatch(spec, events, model, pace())
        watch.cleanup.push(undo.pop_all())
    try:
        if socket is not None:
            control.serve(socket, watch.obey)
        attach(watch)
        watch.start(patient=patient, delay=delay, between_frames=between_frames)
    except BaseException:
        watch.close()
        raise
    return watch
