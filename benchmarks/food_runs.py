"""Runs of paste jobs, rendered from their G-code. Set EDGEINFER_FILMS to a folder to keep the frames between calls."""

import os
import pickle
from functools import lru_cache
from pathlib import Path

import numpy as np
from edgeinfer_export.render.gcode import GcodePrint, gcode_of_job

from edgeinfer.design.placing import place_camera
from edgeinfer.design.reading import read_design
from edgeinfer.detect.picture import why_unusable
from edgeinfer.printers.base import PRINTING, PrinterStatus
from edgeinfer.sources.frames import Frame
from edgeinfer.sources.images import encode_jpeg

JOB_SECONDS, INTERVAL, FILE = 720, 10, "job.gcode"
_READ_AHEAD = 2  # seconds by which a printer's place in the file leads its head


def kept(name, make):
    if not (folder := os.environ.get("EDGEINFER_FILMS")):
        return make()
    if not (path := Path(folder, name)).exists():
        path.write_bytes(pickle.dumps(make()))
    return pickle.loads(path.read_bytes())


gcode = lru_cache(4)(gcode_of_job)


def shots(scene, size, seconds=JOB_SECONDS, interval=INTERVAL, first=0.0, lasting=np.inf):
    """The seconds, the printer's status and the JPEG of each frame, from the share `first` of the job."""
    frames, began = [], first * seconds / scene.pace
    for at, time in scene.moments(seconds, interval):
        if began < at <= began + lasting:
            position = scene.position(time + _READ_AHEAD / seconds)
            status = PrinterStatus(PRINTING, file=FILE, progress=position / size, position=position)
            frames.append((at, status, encode_jpeg(scene.webcam_frame(time), quality=92)))
    return frames


def film(job, run, fault=None, onset=0.0, lasting=np.inf, *, sag=0.0, seconds=JOB_SECONDS, interval=INTERVAL, wide=320):
    def make():
        code = gcode(job, seconds)
        scene = GcodePrint(code, job, run, fault, onset=onset, sag=sag, size=(wide, wide * 3 // 4))
        return shots(scene, len(code), seconds, interval, onset, lasting)

    return kept(f"{job}-{run}-{fault}-{lasting}-{sag}-{wide}-{seconds}", make)


def watched(replay, frames):
    """Each alert, with its frame's number. Frames that a watch would not judge are left out."""
    for number, (seconds, status, picture) in enumerate(frames):
        frame = Frame(Frame(picture).rgb())
        if not why_unusable(frame.rgb()) and (alert := replay.see(frame, seconds, status)):
            yield number, alert


def known(job, seconds=JOB_SECONDS):
    """The design, and the camera as it was tapped on another day, since when it has been nudged."""
    code = gcode(job, seconds)
    scene = GcodePrint(code, job, 0)
    placement = place_camera(scene.taps(np.random.default_rng([job, 8])), 4 / 3, scene.bed)
    return {"design": read_design([code]), "placement": placement}
