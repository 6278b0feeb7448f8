"""A drawn gigapixel SVS: the time and memory of `edgeinfer predict`, and how soon SIGTERM ends it and a watch.

python -m benchmarks.slides [-o DIR]
"""

import argparse
import json
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import imagecodecs
import numpy as np
import tifffile

from tests.support.instruments import halved
from tests.support.specimens import patch

SIDE, TILE, MICRONS = 32768, 256, 0.486


def write_slide(path):
    """A round section that covers a fifth of the glass, with a denser lump in it."""
    rng = np.random.default_rng(0)
    squares = [np.full((TILE, TILE, 3), 243, np.uint8)]
    squares += [patch(kind, rng, TILE // 2).repeat(2, 0).repeat(2, 1) for kind in (0, 1)]
    rows, columns = np.mgrid[: SIDE // TILE, : SIDE // TILE]
    kinds = (np.hypot(rows - 60, columns - 70) < 32).astype(int) + (np.hypot(rows - 50, columns - 80) < 8)
    options = {"description": f"Aperio Image Library v12\n|MPP = {MICRONS}", "metadata": None, "compression": "jpeg"}
    with tifffile.TiffWriter(path) as file:
        jpegs = [imagecodecs.jpeg_encode(square) for square in squares]
        tiles = (jpegs[kind] for kind in kinds.ravel())
        file.write(tiles, shape=(SIDE, SIDE, 3), dtype="u1", tile=(TILE, TILE), **options)
        for level, tile in ((5, None), (2, (TILE, TILE)), (4, (TILE, TILE))):  # the first is the thumbnail
            small = np.array([halved(square, level) for square in squares])[kinds]
            file.write(small.swapaxes(1, 2).reshape(SIDE >> level, -1, 3), tile=tile, **options)


def started(*arguments):
    command = [sys.executable, "-m", "edgeinfer", *map(str, arguments), "--model", "pcam", "--json"]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("-o", "--output", type=Path)
output = parser.parse_args().output
with tempfile.TemporaryDirectory() as folder:
    write_slide(slide := Path(folder, "slide.svs"))
    for arguments in (("predict", slide), ("watch", slide, "--data", folder)):
        (process := started(*arguments)).stdout.readline()  # its first notice of progress
        asked = time.monotonic()
        process.terminate()
        process.wait()
        print(f"SIGTERM ended {arguments[0]} in {time.monotonic() - asked:.2f} s")
    began, process, peak = time.monotonic(), started("predict", slide, "-o", output or folder), 0
    while process.poll() is None:
        if found := re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text()):
            peak = int(found[1]) * 1024 / 1e6
        time.sleep(0.02)
    print(
        json.loads(process.stdout.readlines()[-1])["figures"], f"in {time.monotonic() - began:.0f} s and {peak:.0f} MB"
    )
