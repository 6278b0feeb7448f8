import hashlib
import itertools
from pathlib import Path

import numpy as np
from edgeinfer_export import render
from edgeinfer_export.render.footage import SHOWCASE_ONSET, showcase

from edgeinfer.files import write_atomically
from edgeinfer.runtime.modelfile import array_bytes
from edgeinfer.sources.images import encode_jpeg
from tests.support.programs import ROOT


def _rendered():
    """Once for all of a run's processes, and again when the renderer changes."""
    sources = b"".join(path.read_bytes() for path in sorted(Path(render.__file__).parent.glob("*.py")))
    kept = ROOT / "build" / f"showcase-{hashlib.sha256(sources).hexdigest()[:16]}.npy"
    if not kept.exists():
        write_atomically(kept, array_bytes(np.stack(list(showcase(size=(320, 240))))))
    return list(np.load(kept))


class Footage:
    """The demo's rendered print."""

    onset = SHOWCASE_ONSET

    def __init__(self):
        self.frames = _rendered()
        self.jpegs = [encode_jpeg(frame, quality=92) for frame in self.frames]
        self.healthy, self.failed = self.jpegs[: self.onset], self.jpegs[-12:]

    def showing_healthy(self):
        return itertools.cycle(self.healthy[-12:]).__next__

    def showing_failed(self):
        return itertools.cycle(self.failed).__next__


def write_frames(folder, jpegs):
    folder.mkdir(parents=True)
    for number, jpeg in enumerate(jpegs):
        (folder / f"frame{number}.jpg").write_bytes(jpeg)
    return folder
