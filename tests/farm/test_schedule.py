import threading
from types import SimpleNamespace

import pytest
from edgeinfer_export.demo.loopback import wait_for

from edgeinfer.detect.cadence import SLOW
from edgeinfer.detect.judge import Verdict
from edgeinfer.farm import schedule as module
from edgeinfer.farm.schedule import Schedule
from edgeinfer.settings.spec import WatchSpec
from edgeinfer.sources.frames import Frame
from edgeinfer.watch import loop
from edgeinfer.watch.cameras import NamedCamera


def test_turns_are_given_in_the_order_that_they_were_asked_for():
    schedule, order = Schedule(1), []

    def work(name):
        for _ in range(3):
            with schedule.turn():
                order.append(name)
                wait_for("the others to queue", lambda: len(schedule._queue) == 2 or len(order) > 7)

    threads = [threading.Thread(target=work, args=(name,)) for name in "abc"]
    with schedule.turn():
        for count, thread in enumerate(threads, 1):
            thread.start()
            wait_for("it to queue", lambda count=count: len(schedule._queue) == count)
    for thread in threads:
        thread.join()
    assert "".join(order) == "abcabcabc"


def test_overload_stretches_every_interval_alike_and_is_said_until_it_ends(clock):
    schedule = Schedule(1)
    paces = {wanted: schedule.pace() for wanted in (1, 2, 4)}

    def frames(cost):
        for _ in range(20):
            for wanted, pace in paces.items():
                with pace.turn():
                    clock.now += cost
                pace.interval(wanted)
        return schedule.review(clock.now)

    assert (frames(0.1), schedule.stretch, paces[1].is_crowded) == (None, 1, False)
    assert (frames(0.3), schedule.stretch, paces[1].is_crowded) == (None, 1, True)
    assert "1.9 times less often" in frames(0.9)
    assert [pace.interval(wanted) / wanted for wanted, pace in paces.items()] == pytest.approx([0.9 * 1.75 / 0.85] * 3)
    assert (schedule.review(clock.now + 100), schedule.stretch) == (None, 1)


def test_one_costly_turn_in_ten_counts_towards_the_load(clock):
    pace = Schedule(1).pace()
    for cost in [30, *([0.01] * 9 + [0.91]) * 2]:
        with pace.turn():
            clock.now += cost
        pace.interval(2)
    assert pace.load == pytest.approx(0.05)


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=1.0, worked=0.0)
    for patched in (module, loop):
        monkeypatch.setattr(
            patched, "time", SimpleNamespace(monotonic=lambda: clock.now, thread_time=lambda: clock.worked)
        )
    return clock


def problems_of_a_loop(clock, camera=(0,), work=(0.01,), queue=(0,), frames=150):
    """A real frame loop at 2 s, whose frames take these seconds in turn. Returns each change in what the farm says."""
    schedule, stop, said = Schedule(4), threading.Event(), [None]
    watch = SimpleNamespace(is_judging=True, print_number=-1, spec=WatchSpec(), situation=SimpleNamespace(answers=0))

    def spend(seconds):
        clock.now += seconds[frame_loop._frames % len(seconds)]

    def judge(*_):
        clock.worked += work[frame_loop._frames % len(work)]
        spend(work)
        spend(queue)
        return Verdict(score=0)

    def post(sighting):
        if (words := schedule.review(clock.now)) != said[-1]:
            said.append(words)
        if sighting.index == frames:
            stop.set()

    source = SimpleNamespace(newest=lambda: spend(camera) or Frame(b""), close=lambda: None)
    frame_loop = loop.FrameLoop(0, NamedCamera("bed", source), lambda: watch, post, schedule.pace())
    frame_loop._judge.judge = judge
    frame_loop.wake.wait = lambda seconds: spend([seconds + 1e-6])
    frame_loop.run(stop)
    return [*said[1:], schedule.review(clock.now + 120)]


def test_half_the_frames_on_time_is_one_problem_even_if_no_interval_is_stretched(clock):
    late = "this host is overloaded: many frames are judged late"
    assert problems_of_a_loop(clock, queue=(0.1, 0.7)) == [late, None]
    assert problems_of_a_loop(clock, queue=[0.1, 0.7] * 15 + [0.1] * 25) == [late, None]


@pytest.mark.parametrize(
    "seconds",
    [{"camera": (0.1, 5, 0.1, 1)}, {"work": (0.05, 0.9)}, {"queue": (0.5,)}, {"queue": [0] * 14 + [1]}],
    ids=["slow camera", "costly frames", "steady wait", "hiccups"],
)
def test_what_is_not_a_busy_hosts_doing_or_harms_nothing_is_no_overload(clock, seconds):
    assert problems_of_a_loop(clock, **seconds) == [None]


def test_slow_second_looks_are_one_problem_of_the_farm_and_glare_stays_the_watchs_own(clock):
    schedule, said = Schedule(1), set()
    paces = [schedule.pace() for _ in range(40)]
    for frame in range(45):
        clock.now += 2
        for number, pace in enumerate(paces):
            trouble = "glare" if number == 0 else SLOW if frame % 9 == number % 2 else None
            own = pace.take_over_slowness(Verdict(troubles={"second look": trouble}))
            assert own.troubles == {"second look": "glare" if number == 0 else None}
            pace.interval(2)
        said |= {schedule.review(clock.now)} if frame else set()
    assert (said, schedule.review(clock.now + 60)) == ({SLOW}, None)
