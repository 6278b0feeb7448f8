import signal
from contextlib import closing

from edgeinfer_export.demo.camera import SnapshotServer
from edgeinfer_export.demo.loopback import wait_for

from tests.support.process import Running


def test_a_hang_up_reloads_the_file_and_only_what_changed_starts_again(cli, footage, tmp_path):
    path, name = tmp_path / "farm.toml", "打印机" * 10

    def frames(watch):
        return [event["frame"] for event in farm.named("frame") if event["name"] == watch]

    def write(*lines):
        path.write_text("\n".join(['data = "data"', *lines]), "utf-8")

    with closing(SnapshotServer(footage.showing_healthy())) as camera:
        source = f'source = "{camera.url}"'
        write("[watch.kept]", source, "interval = 3600", "[watch.gone]", source)
        with Running("watch", "--config", path, "--json") as farm:
            wait_for("frames", lambda: frames("kept"))
            assert cli("control", "mute", "--config", path, "--name", "kept").status == 0
            assert cli("control", "mute", "--config", path).failed_with("kept, gone")

            write("[watch.kept]", source, "interval = 'soon'")
            farm.process.send_signal(signal.SIGHUP)
            assert "watch.kept.interval" in farm.wait("problem")["reason"]

            write("[watch.kept]", source, "interval = 0.2", f'[watch."{name}"]', source, "interval = 0.2")
            farm.process.send_signal(signal.SIGHUP)
            assert farm.wait("reloaded")["watches"] == ["kept", name]
            wait_for("frames", lambda: frames(name) and len(frames("kept")) > 2)
            assert frames("kept")[:3] == [0, 1, 2]
            assert cli("control", "status", "--config", path, "--name", "kept", "--json").objects[0]["muted"]
            assert cli("control", "status", "--data", tmp_path / "data/gone").failed_with("no watch answers")
            checks = cli("doctor", "--config", path, "--json")
    assert (farm.process.returncode, checks.status) == (0, 0)
    assert [line["name"] for line in checks.objects if line["check"] == "camera"] == ["kept", name]


def test_a_damaged_model_starts_no_watch(cli, tmp_path):
    (tmp_path / "mine.eim").write_text("no model")
    lines = ['data = "data"', *(f'watch.{name}.source = "http://127.0.0.1:1/"' for name in "ab")]
    (tmp_path / "farm.toml").write_text("\n".join([*lines, 'watch.b.model = "mine.eim"']))
    result = cli("watch", "--config", tmp_path / "farm.toml", "--json")
    assert result.failed_with("watch.b.model") and not (tmp_path / "data").exists()
