"""A Pi with no clock starts in 1970, or days behind, and jumps later. A clock may also step back."""

import hmac
import io
import os
import zipfile
from datetime import datetime

import pytest

from edgeinfer.printers.base import FINISHED
from edgeinfer.records import folders
from edgeinfer.records.recordings import Recording, recordings_under
from edgeinfer.watch.links import LIFETIME, LinkError, Links, name_in

WEEK = 7 * 86400


@pytest.fixture(params=["1970", "behind", "ahead"])
def wrong(request, pi):
    return {"1970": 30.0, "behind": pi.TODAY - WEEK, "ahead": pi.TODAY + WEEK}[request.param]


def began(record):
    return datetime.fromisoformat(record["began"]).timestamp()


def test_export_works_in_1970_and_no_such_date_is_shown(pi):
    pi.reboot(30.0)
    pi.start()
    identity = pi.print()
    for file in pi.folder.glob("prints/*/*"):
        os.utime(file, (30, 30))
    assert len(zipfile.ZipFile(io.BytesIO(pi.records.export(identity))).namelist()) == 7
    pi.reboot(pi.TODAY)
    assert pi.start().one(identity)["began"] is None


@pytest.mark.parametrize("while_away", [False, True])
def test_a_jump_puts_dates_right_and_changes_no_length_or_order(pi, wrong, while_away):
    made = [pi.print()]
    pi.reboot(wrong)
    pi.start()
    made += [pi.print(), pi.begin()]
    pi.show(2)
    pi.records.paused("edgeinfer")
    pi.wait(50)
    if while_away:
        pi.records.close(30)
    pi.date = pi.TODAY + 1100
    if while_away:
        pi.start()
        assert pi.begin("paused", goes_on=True) == made[-1]
    pi.records.resumed("owner")
    pi.records.end(FINISHED, None)
    made.append(pi.print())
    rows = pi.start().listing()[::-1]
    assert [row["id"] for row in rows] == made
    assert [began(row) - pi.TODAY for row in rows] == [0, 1000, 1030, 1100]
    record = pi.records.one(made[2])
    assert (record["pauses"][0]["length"], record["blind"], pi.records.last_day()["finished"]) == (50, 0, 4)


@pytest.mark.parametrize("dated", [True, False])
def test_a_print_that_outlasts_a_reboot_is_one_record_with_its_true_date(pi, wrong, dated):
    pi.print()
    pi.reboot(pi.TODAY + 100 if dated else 30.0)
    pi.start()
    identity = pi.begin(elapsed=0)
    pi.reboot(wrong)
    pi.start()
    assert pi.begin(elapsed=200, goes_on=True) == identity
    pi.date = pi.TODAY + 300
    record = pi.records.one(identity)
    assert (began(record), record["blind"], len(pi.records.listing())) == (pi.TODAY + 100, 200, 2)


def test_prints_are_removed_in_turn(pi, wrong, monkeypatch):
    monkeypatch.setattr(folders, "MOST_PRINTS", 2)
    made, footage = [], []
    for date in (pi.TODAY, wrong, pi.TODAY + 500, wrong):
        pi.reboot(date)
        pi.start()
        made.append(pi.print(1))
        footage.append(Recording.begin(pi.folder / "footage", ""))
        assert [row["id"] for row in pi.records.listing()] == made[::-1][:2]
    assert recordings_under(pi.folder / "footage") == footage


def link(pi):
    return Links("ender", pi.history).url("", "a1").partition("=")[2]


def works(pi, token):
    try:
        return (name_in(token), Links("ender", pi.history).alert_of(token)) == ("ender", "a1")
    except LinkError:
        return False


def test_a_link_lasts_a_day_whatever_the_clock_does(pi, wrong):
    pi.reboot(wrong)
    token = link(pi)
    pi.date = pi.TODAY
    pi.wait(LIFETIME - 5)
    assert works(pi, token)
    pi.wait(10)
    pi.date = wrong
    assert not works(pi, token)


def test_a_link_outlives_a_reboot_and_still_expires(pi):
    token = link(pi)
    pi.reboot(30.0)
    assert works(pi, token)
    pi.date = pi.TODAY + LIFETIME - 5
    assert works(pi, token)
    pi.wait(10)
    assert not works(pi, token)


@pytest.mark.parametrize("ended_by", ["a day", "another reboot"])
def test_a_link_expires_on_a_pi_that_never_learns_the_date(pi, ended_by):
    pi.reboot(30.0)
    token = link(pi)
    pi.reboot(30.0)
    assert works(pi, token)
    pi.wait(LIFETIME + 1) if ended_by == "a day" else pi.reboot(30.0)
    assert not works(pi, token)


def test_a_link_that_holds_only_a_date_works_until_then(pi):
    pi.history.remember("link key", {"key": "k"})
    signed = f"{b'ender'.hex()}.a1.{int(pi.date) + 600:x}"
    token = f"{signed}.{hmac.new(b'k', signed.encode(), 'sha256').hexdigest()[:32]}"
    pi.wait(WEEK)
    pi.date = pi.TODAY
    assert works(pi, token)
    pi.wait(601)
    assert not works(pi, token)
