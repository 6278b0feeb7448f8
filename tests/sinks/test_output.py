"""Through real pipes and files."""

import json
import os
import subprocess
import sys
import threading
import time

import pytest

from edgeinfer.sinks import output
from edgeinfer.sinks.output import Output

FLOOD = """
from edgeinfer.sinks.output import Output
out = Output(True)
for frame in range(10_000):
    out({"event": "frame", "frame": frame}, None)
out.close(0.2)
"""


def frame(number):
    return {"event": "defect" if number == 2500 else "frame", "frame": number, "reason": "x" * 50}


@pytest.fixture
def piped(monkeypatch):
    reading, writing = os.pipe()
    with open(reading, "rb") as reader, open(writing, "w") as writer:
        with monkeypatch.context() as patch:
            patch.setattr(sys, "stdout", writer)
            out = Output(True)
        yield out, reader, writer


@pytest.mark.parametrize("blocking", [True, False])
def test_a_slow_reader_of_a_replay_gets_every_line_in_order(piped, blocking):
    (out, reader, writer), chunks = piped, []
    os.set_blocking(writer.fileno(), blocking)

    def read():
        while chunk := reader.read1(2**16):
            chunks.append(chunk)
            time.sleep(0.05)

    (reading := threading.Thread(target=read)).start()
    for number in range(4000):
        out(frame(number))
        if number % 100 == 99:
            out.catch_up()
    writer.close()
    reading.join()
    assert list(map(json.loads, b"".join(chunks).splitlines())) == list(map(frame, range(4000)))


def test_a_stuck_reader_is_given_up_on_and_later_gets_the_defect_first(piped, monkeypatch):
    monkeypatch.setattr(output, "STUCK_AFTER", 0.2)
    out, reader, _ = piped
    for number in range(6000):
        out(frame(number))
        out.catch_up()
    lines = []
    while not lines or lines[-1].get("frame") != 5999:
        lines.append(json.loads(reader.readline()))
    frames = [line["frame"] for line in lines if "frame" in line]
    assert frames[-output.MOST_LINES - 1 :] == [2500, *range(6000 - output.MOST_LINES, 6000)]
    assert [line["reason"] for line in lines if "part" in line] == [f"{6000 - len(frames)} lines could not be written"]


def test_a_reader_that_has_gone_shows(piped):
    out, reader, _ = piped
    assert not out.broken
    reader.close()
    out.say("anybody?")
    out.catch_up()
    assert out.broken


def test_a_full_disk_is_said_once_and_keeps_the_defect(tmp_path, monkeypatch, capsys):
    with open("/dev/full", "w") as full, (tmp_path / "log").open("w") as freed:
        monkeypatch.setattr(sys, "stdout", full)
        out = Output(True)
        for number in range(2500, 2503):
            out(frame(number))
        out.catch_up()
        os.dup2(freed.fileno(), full.fileno())
        out(frame(2503))
        out.close(30)
    lines = list(map(json.loads, (tmp_path / "log").read_text().splitlines()))
    assert (lines[0], lines[-1], out.broken) == (frame(2500), frame(2503), False)
    assert lines[1]["reason"] == "2 lines could not be written"
    assert capsys.readouterr().err == "edgeinfer: cannot write to standard output: No space left on device\n"


def test_an_unread_pipe_does_not_hold_up_the_exit():
    with subprocess.Popen([sys.executable, "-c", FLOOD], stdout=subprocess.PIPE, stderr=subprocess.PIPE) as child:
        assert (child.wait(60), child.stderr.read()) == (0, b"")


def test_lines_for_people(capsys):
    out = Output(False, named=True)
    out({"event": "frame"})
    out({"event": "unwatched", "name": "a", "reason": "dark\x1b[2J"})
    out.close(30)
    assert capsys.readouterr().out == "a: NOT WATCHED: dark\\x1b[2J\n"
