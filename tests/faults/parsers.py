"""Each parser that we wrote, as a function of bytes that raises if the parser misbehaves, with inputs to start from."""

import contextlib
import io
import json
import math
import tempfile
import zipfile
from pathlib import Path

import numpy as np

from edgeinfer import EdgeinferError
from edgeinfer.design.reading import read_design
from edgeinfer.farm.config import parse_farm
from edgeinfer.printers.gcode.guard import objection
from edgeinfer.printers.gcode.moves import PrinterProfile, SafePause
from edgeinfer.printers.gcode.toolhead import Toolhead, command_of
from edgeinfer.runtime.model import Model
from edgeinfer.runtime.modelfile import ModelFile, array_bytes
from edgeinfer.settings.spec import WatchSpec
from edgeinfer.sinks.mqtt.commands import parse_command
from edgeinfer.sinks.mqtt.heartbeats import Heartbeat
from edgeinfer.sources.mjpeg import split_jpegs

MANIFEST = {
    "format": "edgeinfer-model",
    "version": 1,
    "name": "tiny",
    "labels": ["a", "b"],
    "inputs": [{"name": "image", "height": 1, "width": 2, "step": 0, "mean": [0], "std": [1], "colour": "grey"}],
    "stages": [{"kind": "kernel", "kernel": "squash", "inputs": ["image"], "outputs": ["x"], "options": {}}],
    "outputs": {"logits": "x"},
    "thresholds": {"review": 0.7},
    "scale": {"factor": 1, "longest_side": None, "microns_per_pixel": 1},
    "bit_depth": None,
}


def _archive(manifest):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr(zipfile.ZipInfo("manifest.json"), manifest)
        archive.writestr(zipfile.ZipInfo("a.npy"), array_bytes(np.zeros(2)), zipfile.ZIP_DEFLATED)
    return buffer.getvalue()


def model_file(data):
    """An archive, or a manifest to put in one, since few changes get past a checksum."""
    with tempfile.NamedTemporaryFile() as file, contextlib.suppress(EdgeinferError):
        file.write(_archive(data) if data.startswith(b"{") else data)
        file.flush()
        found = Model(ModelFile.open(file.name), backend="numpy").predict(np.full((5, 7, 3), 9, np.uint8))
        assert all(map(math.isfinite, found.scores.values()))


def mjpeg(data):
    whole, step = list(split_jpegs([data])), 1 + len(data) % 7
    assert list(split_jpegs(data[at : at + step] for at in range(0, len(data), step))) == whole
    assert all(jpeg in data and jpeg.startswith(b"\xff\xd8") and jpeg.endswith(b"\xff\xd9") for jpeg in whole)


def command(data):
    Heartbeat.parse(data)
    with contextlib.suppress(EdgeinferError):
        assert isinstance(parse_command(data), str)


def config(data):
    with contextlib.suppress(EdgeinferError):
        assert parse_farm(data, Path(tempfile.gettempdir(), "absent", "farm.toml")).specs


def gcode(data):
    head = Toolhead()
    for line in data.decode(errors="replace").splitlines():
        head.follow(line)
    assert all(map(math.isfinite, (*head.position.values(), head.feed_rate or 0)))
    pause = SafePause(WatchSpec(material="food"), PrinterProfile(250, (0, 200), targets={0: 40}), head)
    assert (
        objection("\n".join([*pause.leave(), *pause.approach(head), *pause.rejoin(), *pause.cool(), *pause.reheat()]))
        is None
    )


def design(data):
    with contextlib.suppress(EdgeinferError), np.errstate(all="raise", under="ignore"):
        found = read_design([data])
        assert np.isfinite([*found.bounds, found.seconds, found.layer_height, *found.head_at(len(data) / 2)]).all()
        assert found.parts.max() == len(found.names) - 1
        assert read_design(data[at : at + 7] for at in range(0, len(data), 7)).fingerprint == found.fingerprint


def guard(data):
    """Whatever else a script or a macro holds, a line of its own that heats is found."""
    text = data.decode(errors="replace")
    outer, _, inner = text.partition("|")
    macros = {"gcode_macro OUTER": {"gcode": outer}, "gcode_macro INNER": {"gcode": inner, "rename_existing": "BASE"}}
    objection("OUTER", macros)
    if "{" not in text and any(command_of(line) in ("M104", "M140") for line in outer.splitlines()):
        assert objection("OUTER", macros)
        assert objection(outer)
    assert objection("M104 S0\n" + text)


JPEG = b"\xff\xd8\xff\xe1\x00\x06\xff\xd8\xff\xd9\xff\xda\x00\x02ab\xff\x00\xff\xd9"
FARM = b"""host = "h"
data = "d"
workers = 2
[mqtt]
url = "mqtt://me:pw@[::1]:1883"
[defaults]
ignore = [[0, 0, 0.5, 1], "0,0,1,1"]
lift = 5
[watch.a]
source = "http://me:pw@127.0.0.1:1/a?b"
moonraker = "127.0.0.1:2"
model = "~/m.eim"
csv = "a.csv"
bit_depth = 12
"""
PARSERS = {
    model_file: [json.dumps(MANIFEST).encode(), _archive(json.dumps(MANIFEST))],
    mjpeg: [b"--b\r\n\r\n" + JPEG + b"\r\n--b\r\n\r\n" + JPEG],
    command: [b'{"command": "mute"}', b'{"host": "a", "run": "b", "rivals": ["c"]}'],
    config: [FARM],
    gcode: [b"G28\nM83\nN7 g01x3 Y4.5 Z.3 E-1 F1200 ; a\nG92 E0\nG91\nG1 Z1"],
    design: [
        b"M83\nG0 X1 Y1 Z.3 F900\nM486 S0\nM486 Aa\nG2 X5 I2 J0 E1\nG91\nG92 X0\nG3 X3 Z1 R-4 E.5\nM73 P9 R4",
        b"G20\r\nG1 X1 Y1 Z.1\r\nM3\r\n;MESH:a\r\nG1 X2 (b)\r\nM5\r\nG28 X\r\nG1 X1 Y2 F60",
    ],
    guard: [b"{% if a %}G1 X{b}{% endif %}\nINNER\n|BASE ; a\n{# b #}UPDATE_DELAYED_GCODE ID=c", b"G1 X1\nM104 S0 # a"],
}
