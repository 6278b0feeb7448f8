import pytest

from edgeinfer.detect.cadence import Cadence


class Host:
    """A live watch with a frame every 2 s, on a computer where a second look takes `cost` seconds."""

    def __init__(self, cost):
        self.cost, self.now, self.cpu = cost, 0.0, 0.0
        self.cadence = Cadence(lambda: self.now, lambda: self.cpu)

    def watch(self, seconds, hurry=False, stretch=1, live=True):
        looks, end = 0, self.now + seconds
        while self.now < end:
            if self.cadence.is_due(self.now, hurry=hurry, stretch=stretch, live=live):
                with self.cadence.looking():
                    self.cpu, looks = self.cpu + self.cost, looks + 1
            self.now += 2
        return looks


def test_a_quick_host_looks_three_times_a_minute_and_has_nothing_to_say():
    host = Host(0.25)
    assert (host.watch(600), host.cadence.slowdown(1)) == (30, None)


@pytest.mark.parametrize("cost", [0.6, 1.2, 1.8])
def test_a_slow_host_keeps_to_its_share_and_says_so(cost):
    host = Host(cost)
    host.watch(3600)
    assert host.cpu / 60 < 0.95
    assert "this computer is slow" in host.cadence.slowdown(1)


def test_a_very_slow_host_still_looks():
    assert Host(8).watch(3600) == 30


def test_a_full_farm_stretches_it_and_says_so_but_still_confirms_a_suspicion():
    host = Host(0.25)
    assert host.watch(1000, stretch=10) == 5
    assert "the farm is busy, so the second look comes about every 200 s" in host.cadence.slowdown(10)
    assert host.watch(60, hurry=True, stretch=10) == 6


def test_a_print_that_always_looks_odd_costs_little_more():
    assert Host(0.25).watch(3600, hurry=True) <= 1.15 * Host(0.25).watch(3600)


def test_a_replay_does_not_depend_on_the_host():
    slow = Host(8)
    assert slow.watch(600, live=False) == Host(0.1).watch(600, live=False) == 30
