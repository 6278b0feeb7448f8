"""Makes tests/released/COMMIT.tar.xz: a small sample of all that a release stores, written by that release's own code.

    .venv/bin/python scripts/released_samples.py c22fe45

It needs `make setup`. Every picture is rendered or drawn. To keep the files small, the taught model has a toy network.
then.json holds what the release itself read back. A sample is never made again: a new release adds a function here.
"""

import argparse
import contextlib
import copy
import inspect
import json
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
FARM = """version = 1
data = "data"

[defaults]
hold = 45

[watch.ender]  # by the window
moonraker = "http://127.0.0.1:9"
action = "pause"
ignore = [[0, 0, 0.1, 1]]

[watch.icing]
octoprint = "http://127.0.0.1:9"
api_key = "KEY"
material = "food"
model = "taught.eim"

[watch.scope]
source = "slides"
model = "{}"
"""


def run(*arguments):
    from edgeinfer.cli import main

    assert main([str(argument) for argument in arguments]) == 0


def small(rgb):
    from edgeinfer.sources.images import encode_jpeg

    return encode_jpeg(rgb, 160, 80)


def write_all(folder, jpegs):
    Path(folder).mkdir()
    for number, jpeg in enumerate(jpegs):
        Path(folder, f"{number:02}.jpg").write_bytes(jpeg)


def interface():
    import edgeinfer
    import edgeinfer.kernels
    from edgeinfer.cli import _parser

    def flags(parser, name=""):
        yield name, sorted(flag for action in parser._actions for flag in action.option_strings)
        for action in parser._actions:
            if isinstance(action, argparse._SubParsersAction):
                for command, inner in action.choices.items():
                    yield from flags(inner, f"{name} {command}".strip())

    calls = {f"kernels.{name}": getattr(edgeinfer.kernels, name) for name in edgeinfer.kernels.__all__}
    calls |= {"load": edgeinfer.load, "predict": edgeinfer.load("pcam").predict}
    python = {name: list(inspect.signature(call).parameters) for name, call in calls.items()}
    return {"commands": dict(flags(_parser(None))), "python": python}


def toy_look(look, **where):
    """`look` is a manifest of the shipped detector's, whose network gives way to two layers with random weights."""
    import numpy as np
    from edgeinfer_export.packing import add_onnx_stage
    from onnx import TensorProto, helper, numpy_helper

    from edgeinfer.runtime.modelfile import ModelFile, array_bytes

    look, rng = {key: value for key, value in copy.deepcopy(look).items() if key != "stages"}, np.random.default_rng(0)
    look["inputs"][0]["channels_last"], step = False, look["inputs"][0]["step"]
    weights = {"first": rng.normal(size=(4, 3, 1, 1)), "second": rng.normal(size=(1, 4, 1, 1))}
    nodes = [
        helper.make_node("MaxPool", ["image"], ["pooled"], kernel_shape=[step] * 2, strides=[step] * 2),
        helper.make_node("Conv", ["pooled", "first"], ["features"]),
        helper.make_node("Conv", ["features", "second"], ["places"]),
    ]
    image, *outputs = (
        helper.make_tensor_value_info(name, TensorProto.FLOAT, [1, depth, f"{name}_rows", f"{name}_columns"])
        for name, depth in (("image", 3), ("places", 1), ("features", 4))
    )
    tensors = [numpy_helper.from_array(array.astype(np.float32) / 3, name) for name, array in weights.items()]
    graph = helper.make_graph(nodes, "toy", [image], outputs, tensors)
    file = ModelFile(look)
    add_onnx_stage(file, helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)]), **where)
    anchors = np.hstack([rng.normal(size=(40, 5)), np.arange(40)[:, None] % 2]).astype(np.float16)
    file.members[f"{where.get('folder', '')}anchors.npy"] = array_bytes(anchors)
    return file


def common(lab_model):
    """Returns the rendered print, and the start of then.json."""
    import numpy as np
    from edgeinfer_export.render.footage import showcase

    import edgeinfer
    from edgeinfer.lab.ledger import Ledger
    from edgeinfer.runtime.modelfile import ModelFile
    from edgeinfer.sources.images import read_image
    from tests.support.specimens import patch

    frames = list(showcase(size=(320, 240)))
    write_all("ok", map(small, frames[10:12]))
    write_all("defect", map(small, frames[-2:]))
    shipped = ModelFile.open("con4vit").manifest
    toy = toy_look(shipped)
    if "second_look" in shipped:
        second = toy_look(shipped["second_look"], folder="second_look/")
        toy = ModelFile(toy.manifest | {"second_look": second.manifest}, toy.members | second.members)
    toy.save("toy.eim")
    run("teach", "--model", "toy.eim", "--ok", "ok", "--defect", "defect", "-o", "taught.eim")
    taught = edgeinfer.load("taught.eim")
    scores = {str(path): taught.predict(read_image(path)).scores["defect"] for path in Path().glob("*/00.jpg")}
    write_all("slides", [small(patch(kind, np.random.default_rng(0))) for kind in (0, 1)])
    run("watch", "slides", "--model", lab_model, "--data", "data/scope", "--once")
    ledger = Ledger(Path("data/scope/ledger.sqlite"))
    Path("farm.toml").write_text(FARM.format(lab_model))
    return frames, interface() | {"scores": scores, "results": [ledger.result(1), ledger.result(2)]}


def plugin_settings(defaults):
    changed = {"action": "pause", "tested": "food", "material": "food", "hold": 45, "name": "icing"}
    assert changed.keys() <= defaults.keys()
    return defaults | changed | {"_config_version": 1}


def stored_in(history):
    alerts = history.alerts()
    sizes = [[len(jpeg) for jpeg in (history.picture(one["id"]), *history.frames(one["id"]))] for one in alerts]
    return {"alerts": alerts, "sizes": sizes, "unsent": history.count_unsent()}


def job_and_recording():
    from edgeinfer.teach.jobfile import open_job
    from tests.support import runs

    for number in (0, 1):
        write_all(f"run{number}", runs.run(number)[:20])
    run("teach", "--job", "run0", "run1", "--file", "star.gcode", "-o", "star.job")
    run("record", "run0", "-o", "recorded", "--frames", "2")
    for number in (0, 1):
        shutil.rmtree(f"run{number}")
    return {"job_pictures": len(open_job(Path("star.job")).pictures)}


def release_01e479a():
    from octoprint_defect.options import DEFAULTS

    import edgeinfer
    from edgeinfer.sources.images import encode_jpeg
    from tests.support.watching import Rig

    shutil.copy(Path(edgeinfer.__file__).parent / "models/pcam.eim", "pcam.eim")
    frames, then = common("pcam.eim")
    Path("data/ender").mkdir()
    rig = Rig(edgeinfer.load("con4vit"), Path("data/ender"))
    rig.show([encode_jpeg(frame, quality=92) for frame in frames[10:15] + frames[-12:]])
    rig.taught("real_failure")
    rig.watch.history.queue("edgeinfer/ender/alert", json.dumps(rig.events[-1]))
    return then | stored_in(rig.watch.history) | {"plugin": plugin_settings(DEFAULTS)}


def release_c22fe45():
    from edgeinfer.dashboard.archive import Archive
    from edgeinfer.watch.spec import WatchSpec
    from edgeinfer_export.demo.loopback import wait_for
    from octoprint_defect.options import DEFAULTS

    import edgeinfer
    from edgeinfer.events import Events
    from edgeinfer.lab.analyser import Analyser
    from edgeinfer.lab.recorder import Recorder
    from edgeinfer.lab.reviews import Reviews
    from edgeinfer.sources.images import encode_jpeg
    from edgeinfer.store import Message
    from tests.support.klipper import KlipperRig
    from tests.support.klipper.driving import connect
    from tests.support.watching import Rig

    frames, then = common("pcam")
    scope, model = Path("data/scope"), edgeinfer.load("con4vit")
    recorder = Recorder(Analyser(edgeinfer.load("pcam"), None, None), WatchSpec(source="slides", data=scope), Events())
    (reviews := Reviews(recorder, "slides", scope)).decide(then["results"][0], "tumour")

    Path("data/icing").mkdir()
    rig = Rig(model, Path("data/icing"))
    archive = Archive(rig.watch)
    rig.show(map(small, frames[10:13]))
    rig.printer.state = "idle"
    rig.read()
    archive._queue.flush(60)
    archive.mark(rig.watch.log.last.id, "good", None)
    rig.watch.feedback.teach_from_prints(archive.marked())
    rig.last("taught")
    rig.close()

    Path("data/ender").mkdir()
    with KlipperRig("v3") as klipper:
        klipper.start_print()
        rig = Rig(model, Path("data/ender"), connect(klipper), action="pause")
        rig.printer.elapsed, archive = 0, Archive(rig.watch)
        rig.show([encode_jpeg(frame, quality=92) for frame in frames[13:15] + frames[-12:]])
        rig.last("paused")
        wait_for("the landing", lambda: rig.controller.holds)
        rig.watch.flush(60)
        rig.taught("real_failure")
        rig.watch.history.queue(Message("edgeinfer/ender/alert", json.dumps(rig.last("defect"))))
        then |= stored_in(rig.watch.history)
        rig.close()

    then |= job_and_recording()
    return then | {"reviews": reviews.decided(), "plugin": plugin_settings(DEFAULTS)}


def release_2e0b82b():
    from edgeinfer_export.demo.loopback import wait_for
    from octoprint_defect.options import DEFAULTS

    import edgeinfer
    from edgeinfer.events import Events
    from edgeinfer.lab.analyser import Analyser
    from edgeinfer.lab.recorder import ResultRecorder
    from edgeinfer.lab.reviews import Reviews
    from edgeinfer.settings.spec import WatchSpec
    from edgeinfer.sources.images import encode_jpeg
    from edgeinfer.store import Message
    from tests.support.klipper import KlipperRig
    from tests.support.klipper.driving import connect
    from tests.support.watching import Rig

    frames, then = common("pcam")
    scope, model = Path("data/scope"), edgeinfer.load("con4vit")
    analyser, spec = Analyser(edgeinfer.load("pcam"), None, None), WatchSpec(source="slides", data=scope)
    (reviews := Reviews(ResultRecorder(analyser, spec, Events()), "slides", scope)).decide(then["results"][0], "tumour")

    Path("data/icing").mkdir()
    rig = Rig(model, Path("data/icing"))
    rig.show(map(small, frames[10:13]))
    rig.printer.state = "idle"
    rig.read()
    rig.watch.records.flush(60)
    rig.watch.records.mark(rig.watch.records.latest()["id"], "good", None)
    rig.watch._feedback.teach_from_prints(rig.watch.records.marked())
    rig.last("taught")
    rig.close()

    Path("data/ender").mkdir()
    with KlipperRig("v3") as klipper:
        klipper.start_print()
        rig = Rig(model, Path("data/ender"), connect(klipper), action="pause")
        rig.printer.elapsed = 0
        rig.show([encode_jpeg(frame, quality=92) for frame in frames[13:15] + frames[-12:]])
        rig.last("paused")
        wait_for("the landing", lambda: rig.snapshot().pause.holds)
        rig.taught("real_failure")
        rig.history.queue(Message("edgeinfer/ender/alert", json.dumps(rig.last("defect"))))
        then |= stored_in(rig.history)
        rig.close()

    then |= job_and_recording()
    return then | {"reviews": reviews.decided(), "plugin": plugin_settings(DEFAULTS)}


def _unowned(member):
    member.uid, member.gid, member.uname, member.gname = 0, 0, "", ""
    return member


def pack(commit):
    with tempfile.TemporaryDirectory() as work:
        source, sample = Path(work, "source"), Path("/tmp/sample")  # records hold the folder's name
        source.mkdir(), sample.mkdir()
        with contextlib.ExitStack() as cleanup:
            cleanup.callback(shutil.rmtree, sample)
            tree = subprocess.check_output(["git", "-C", ROOT, "archive", commit])
            subprocess.run(["tar", "x", "-C", source], input=tree, check=True)
            (source / ".rigs").symlink_to(ROOT / ".rigs")
            paths = os.pathsep.join(str(source / folder) for folder in ("", "export", "plugins"))
            isolated = ["unshare", "--net", "--map-root-user", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
            environment = os.environ | {"PYTHONPATH": paths, "EDGEINFER_BACKEND": "numpy"}
            subprocess.run(
                [*isolated, sys.executable, __file__, commit, source], cwd=sample, env=environment, check=True
            )
            for derived in (*sample.glob("data/*/taught.eim"), sample / "toy.eim"):
                derived.unlink()
            with tarfile.open(ROOT / f"tests/released/{commit}.tar.xz", "w:xz") as archive:
                archive.add(sample, ".", filter=_unowned)


if __name__ == "__main__":
    if len(sys.argv) == 2:
        pack(sys.argv[1])
    else:
        import edgeinfer

        assert edgeinfer.__file__.startswith(sys.argv[2])
        Path("then.json").write_text(json.dumps(globals()[f"release_{sys.argv[1]}"](), indent=1))
