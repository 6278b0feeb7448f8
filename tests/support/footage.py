import itertools

from edgeinfer_export.render.footage import SHOWCASE_ONSET, showcase

from edgeinfer.sources.images import encode_jpeg


class Footage:
    """The demo's rendered print."""

    onset = SHOWCASE_ONSET

    def __init__(self):
        self.frames = list(showcase(size=(320, 240)))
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
