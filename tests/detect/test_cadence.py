"""When the second look comes, and what the frame loop does meanwhile."""

import copy
import threading

import numpy as np
import pytest
from edgeinfer_export.demo.loopback import wait_for

from edgeinfer.detect import cadence
from edgeinfer.detect.cadence import Cadence
from edgeinfer.detect.check import Models, Situation
from edgeinfer.detect.judge import Judge
from edgeinfer.errors import EdgeinferError
from edgeinfer.settings.spec import WatchSpec
from edgeinfer.sources.frames import Frame


def looks_in(seconds, cost, hurry=False, stretch=1):
    """With a frame every 2 s. Also whether it is then said to be slow."""
    one, looks = Cadence(), 0
    for now in range(0, seconds, 2):
        if one.is_due(now, hurry=hurry, stretch=stretch):
            one.note(cost, cost)
            looks += 1
    return looks, one.is_slow(stretch, 0)


@pytest.mark.parametrize("cost", [0.03, 0.9, 5])
def test_it_comes_every_ten_seconds_for_up_to_half_a_core(cost):
    assert looks_in(600, cost) == looks_in(600, cost, hurry=True) == (60, False)


def test_a_slower_host_keeps_to_half_a_core_and_says_so():
    assert looks_in(600, 15) == (20, True)


def test_a_full_farm_stretches_it_and_says_so_but_still_confirms_a_suspicion():
    assert looks_in(1000, 0.05, stretch=10) == (10, True)
    assert looks_in(60, 0.05, hurry=True, stretch=10)[0] == 6
    assert looks_in(3600, 0.05, hurry=True, stretch=10)[0] < 60


def test_a_host_on_the_edge_of_slow_is_reported_once():
    one = Cadence()
    assert [one.is_slow(stretch, 0) for stretch in (2.4, 2.6, 2.4, 2.6, 2.0, 1.2)] == [False, *[True] * 4, False]


class Watch:
    """Its second look answers only while `free` is set."""

    def __init__(self, model, **settings):
        self.free, self.threads, self.error = threading.Event(), [], None
        self.model, self.judge, self.spec = copy.copy(model), Judge(only_looks=True), WatchSpec(**settings)
        self.model.second_look = copy.copy(model)
        self.model.run = lambda _: {"places": np.full((1, 1, 4, 4), -5.0)}
        self.model.second_look.run = self._run
        self.rng = np.random.default_rng(0)

    def _run(self, _inputs):
        self.threads.append(threading.current_thread())
        assert self.free.wait(60)
        if self.error:
            raise self.error
        return {"places": np.full((1, 1, 8, 8), -5.0)}

    def has_looked(self, seconds, stretch=1, **situation):
        frame = Frame(self.rng.integers(40, 220, (12, 16, 3), np.uint8).repeat(4, 0).repeat(4, 1))
        situation = Situation(self.spec, Models(self.model), **situation)
        self.verdict = self.judge.judge(frame, seconds, situation, stretch=stretch)
        assert self.verdict.findings[0].check == "first look"
        return len(self.verdict.findings) == 2


def test_frames_go_on_while_it_is_stuck_and_the_owner_is_told(model):
    watch = Watch(model)
    assert not any(watch.has_looked(seconds) for seconds in range(0, 60, 2))
    assert watch.verdict.troubles["second look"] == cadence.SLOW
    watch.free.set()
    wait_for("the answer", lambda: watch.has_looked(60))
    assert len(watch.threads) == 1 and watch.threads[0] is not threading.current_thread()


def test_its_failure_is_not_lost_with_its_thread(model):
    watch = Watch(model)
    watch.error = EdgeinferError("it cannot run")
    watch.has_looked(0)
    watch.free.set()
    with pytest.raises(EdgeinferError, match="it cannot run"):
        wait_for("the answer", lambda: watch.has_looked(2))


def test_the_empty_bed_and_what_the_owner_resumes_on_are_seen_at_once(model):
    watch = Watch(model)
    watch.free.set()
    assert watch.has_looked(0, awaits_extrusion=True) and watch.has_looked(2, answers=1)
    assert set(watch.threads) == {threading.current_thread()}


def test_a_look_from_before_the_owner_cleared_the_bed_is_dropped(model):
    watch = Watch(model)
    watch.has_looked(0)
    watch.free.set()
    assert [watch.has_looked(seconds, answers=1) for seconds in (2, 4, 6)] == [True, False, False]


@pytest.mark.parametrize(("cost", "answers"), [(None, [0, 10, 20, 30, 40]), (0.9, [0, 10, 20, 30, 40]), (12, [12, 36])])
def test_a_replay_takes_the_speed_of_the_host_that_it_is_given(model, cost, answers):
    watch = Watch(model, look_seconds=cost)
    watch.free.set()
    assert [seconds for seconds in range(0, 42, 2) if watch.has_looked(seconds, stretch=None)] == answers
