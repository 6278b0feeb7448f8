import threading
from types import SimpleNamespace

import pytest
from edgeinfer_export.demo.loopback import wait_for

from edgeinfer.farm import schedule as module
from edgeinfer.farm.schedule import Schedule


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


def test_overload_stretches_every_interval_alike_and_is_said_until_it_ends(monkeypatch):
    clock = SimpleNamespace(now=0.0)
    monkeypatch.setattr(module, "time", SimpleNamespace(monotonic=lambda: clock.now))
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


def test_one_costly_turn_in_ten_counts_towards_the_load(monkeypatch):
    clock = SimpleNamespace(now=1.0)
    monkeypatch.setattr(module, "time", SimpleNamespace(monotonic=lambda: clock.now))
    pace = Schedule(1).pace()
    for cost in [30, *([0.01] * 9 + [0.91]) * 2]:
        with pace.turn():
            clock.now += cost
        pace.interval(2)
    assert pace.load == pytest.approx(0.05)
