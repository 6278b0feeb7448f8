import itertools
import sys

import cv2
import pytest
from edgeinfer_export.demo.camera import SnapshotServer
from edgeinfer_export.demo.loopback import free_port
from PIL import Image

from edgeinfer.runtime.modelfile import ModelFile
from edgeinfer.sources.images import read_image
from tests.support.footage import write_frames
from tests.support.process import Watching


def test_one_bad_file_does_not_stop_a_folder(cli, footage, tmp_path):
    folder = write_frames(
        tmp_path / "a folder", [footage.healthy[-1], footage.failed[0][:3000], b"", b"text", footage.failed[-1]]
    )
    result = cli("predict", folder, tmp_path / "absent.jpg", "--json")
    assert (result.status, result.err) == (1, "")
    found = [line.get("label") or line["error"] for line in result.objects]
    assert found == [
        "ok",
        "the image is cut short",
        "the image is empty",
        "not an image",
        "defect",
        "no such file or directory",
    ]
    assert result.objects[0].keys() == {"source", "label", "scores", "review"}


def test_explain_marks_the_tangle_and_overwrites_nothing(cli, footage, tmp_path):
    one, other = write_frames(tmp_path / "a", footage.healthy[-1:]), write_frames(tmp_path / "b", footage.failed[-1:])
    maps = [
        line["heat_map"] for line in cli("predict", one, other, "--explain", "-o", tmp_path / "maps", "--json").objects
    ]
    marked = [
        (abs(read_image(tmp_path / path).astype(int) - footage.frames[index]).max(2) > 70).mean()
        for path, index in zip(maps, (footage.onset - 1, -1), strict=True)
    ]
    assert marked[0] < 0.001 < marked[1]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["predict", "absent.jpg"], "absent.jpg: no such file"),
        (["predict", "a.jpg", "--model", "con5vit"], "one of con4vit"),
        (["predict", "a.jpg", "--model", __file__], "damaged or is not a model file"),
        (["watch"], "give a SOURCE"),
        (["watch", "absent"], "there is no absent"),
        (["watch", __file__], "not a video"),
        (["watch", f"http://127.0.0.1:{free_port()}/"], "connection refused"),
        (["watch", "--moonraker", f"127.0.0.1:{free_port()}"], "connection refused"),
        (["watch", ".", "--interval", "nan"], "interval is nan"),
        (["watch", ".", "--frame-seconds", "0"], "frame_seconds is 0"),
        (["watch", ".", "--ignore", "0,0,640,480"], "not an area"),
        (["watch", ".", "--name", "a/b"], "cannot be a name"),
        (["watch", ".", "--mqtt", "http://broker"], "not a broker's address"),
        (["control", "mute"], "no watch answers"),
        (["teach", "-o", "x.eim"], "give frames"),
        (["eval"], "nothing to measure"),
        (["demo", "--source", "absent"], "there is no absent"),
    ],
)
def test_a_mistake_gives_one_clear_line(cli, arguments, words):
    result = cli(*arguments)
    assert result.failed_with(words), result


def test_a_folder_alarms_once_after_the_onset(cli, footage, tmp_path):
    jpegs = [*footage.jpegs[:9], footage.jpegs[9][:2000], *footage.jpegs[10:]]
    result = cli("watch", write_frames(tmp_path / "print", jpegs), "--frame-seconds", 30, "--json")
    assert [event["frame"] for event in result.events("frame")] == list(range(60))
    assert [event["frame"] for event in result.events("cannot_see")] == [9]
    [warning], [defect] = result.events("warning"), result.events("defect")
    assert footage.onset <= warning["frame"] <= defect["frame"] <= footage.onset + 12


def test_a_video_runs_in_its_own_time_unless_told_otherwise(cli, footage, tmp_path):
    writer = cv2.VideoWriter(str(tmp_path / "print.avi"), cv2.VideoWriter.fourcc(*"MJPG"), 10, (320, 240))
    for rgb in footage.frames:
        writer.write(rgb[..., ::-1])
    writer.release()
    own_time = cli("watch", tmp_path / "print.avi", "--json")
    assert [(event["frame"], event["seconds"]) for event in own_time.objects] == [(0, 0), (20, 2), (40, 4)]
    assert len(cli("watch", tmp_path / "print.avi", "--frame-seconds", 30, "--json").events("defect")) == 1


def test_a_camera_that_dies_and_returns_is_reported_once_each_way(footage):
    camera = SnapshotServer(footage.showing_healthy())
    with Watching(camera.url) as watch:
        watch.wait_frames(3)
        camera.picture = lambda: None
        assert "503" in watch.wait("cannot_see")["reason"]
        watch.wait_frames(3)
        camera.picture = footage.showing_healthy()
        watch.wait("watched_again")
    camera.close()
    told = [event["event"] for event in watch.events if event["event"] != "frame"]
    assert told == ["cannot_see", "unwatched", "can_see", "watched_again"]
    assert watch.process.returncode == 0


def test_record_keeps_whole_frames_in_a_new_folder_each_time(cli, footage, tmp_path):
    camera = SnapshotServer(itertools.cycle([footage.jpegs[0], footage.jpegs[1][:900], footage.jpegs[2]]).__next__)
    for _ in range(2):
        assert cli("record", camera.url, "-o", tmp_path / "prints", "--interval", 0.01, "--frames", 3).status == 0
    camera.close()
    prints = [list(folder.glob("*.jpg")) for folder in (tmp_path / "prints").iterdir()]
    assert [len([read_image(file) for file in files]) for files in prints] == [3, 3]
    assert len({file.name for files in prints for file in files}) == 6


def test_doctor_names_each_failure_and_goes_on(cli):
    dead = f"127.0.0.1:{free_port()}"
    result = cli("doctor", f"http://{dead}/", "--moonraker", dead, "--mqtt", dead, "--json")
    assert [line["status"] for line in result.objects] == ["ok", "ok", "failed", "failed", "failed", "skipped"]
    assert all("check" in line["detail"].lower() for line in result.objects[2:5])


@pytest.mark.parametrize(("backend", "advice"), [("ncnn", "as is normal"), ("numpy", "for speed, install ncnn")])
def test_doctor_tells_a_32_bit_system_by_its_pointers_not_its_kernel(cli, monkeypatch, backend, advice):
    monkeypatch.setenv("EDGEINFER_SECOND_LOOK", "0")
    monkeypatch.setenv("EDGEINFER_BACKEND", backend)
    monkeypatch.setattr("edgeinfer.checks.platform.machine", lambda: "aarch64")
    monkeypatch.setattr("edgeinfer.checks.struct", type("Struct", (), {"calcsize": lambda _: 4}))
    assert "32-bit Python" in (line := cli("doctor").out.splitlines()[0])
    assert f"on aarch64; {advice}" in line


@pytest.mark.parametrize(("cost", "every"), [(0.8, 10), (12, 24)])
def test_doctor_says_how_often_this_machine_will_take_the_second_look(cli, monkeypatch, cost, every):
    times = iter([0.1, 0.1 + cost])
    monkeypatch.setenv("EDGEINFER_SECOND_LOOK", "1")
    monkeypatch.setattr("edgeinfer.checks._seconds_for", lambda run: next(times))
    assert f"100 ms a frame; a second look takes {cost:.2f} s, so it will come every {every} s" in cli("doctor").out


def test_doctor_gives_the_apt_command_when_numpy_does_not_load(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "numpy", None)
    result = cli("doctor")
    assert (result.status, "sudo apt install libopenblas0" in result.out) == (1, True)


def test_every_frame_of_an_animation_is_judged(cli, footage, tmp_path):
    first, last = (Image.fromarray(footage.frames[at]) for at in (5, -1))
    first.save(tmp_path / "lapse.gif", save_all=True, append_images=[last])
    found = cli("predict", tmp_path / "lapse.gif", "--json").objects
    assert [(one["page"], one["label"]) for one in found] == [(1, "ok"), (2, "defect")]


def test_a_learned_job_is_not_taken_for_a_model(cli, tmp_path):
    ModelFile({"job": {}}).save(tmp_path / "star.job")
    assert cli("predict", tmp_path, "--model", tmp_path / "star.job").failed_with("give it as --job")
