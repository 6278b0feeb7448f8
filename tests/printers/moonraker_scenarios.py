"""What goes wrong around a pause, on real Klipper."""

import contextlib
import itertools
import json
import threading

import numpy as np
import pytest

from edgeinfer import EdgeinferError
from edgeinfer.printers import moonraker_api
from edgeinfer.printers.base import Halted, PauseOutcome, Unanswered
from edgeinfer.printers.registry import open_printer
from edgeinfer.settings.spec import WatchSpec
from tests.support.contract import keeps_the_contract
from tests.support.klipper import KlipperRig, until
from tests.support.klipper.driving import connect, gcode_state, paused, prepared

JOB = "part.gcode"
FRAME = "SET_GCODE_VARIABLE MACRO=TIMELAPSE_TAKE_FRAME VARIABLE=takingframe VALUE={}\n"
WEBCAMS = """
cors_domains:
  *://my.mainsail.xyz
  http://ender.local:4409
[webcam Nozzle]
stream_url: http://localhost:8081/stream
[webcam edgeinfer]
service: iframe
stream_url: http://127.0.0.1:8484/
[webcam Side]
stream_url: /webcam/?action=stream
snapshot_url: /webcam/?action=snapshot
[webcam Moved]
stream_url: http://127.0.0.1:8082/stream
snapshot_url: /webcam/?action=snapshot
"""


@pytest.fixture(scope="module")
def rig():
    with KlipperRig("v3", moonraker=WEBCAMS, port=7126) as rig:
        yield rig


@pytest.fixture(scope="module", params=[False, True], ids=["alone", "included"])
def include(request):
    return request.param


@pytest.fixture
def v3(rig, include):
    return rig.load("v3", include)


@contextlib.contextmanager
def impatient():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(moonraker_api, "SCRIPT_SECONDS", 0.1)
        yield


def queued(rig, printer, command="pause"):
    """A request that waits behind a long macro. Its notes are those that a kill would leave."""
    notes, waiting = prepared(printer), rig.recorder().waiting
    with impatient(), pytest.raises(Unanswered):
        getattr(printer, command)(JOB, json.loads(json.dumps(notes)))
    until("the request", lambda: rig.recorder().waiting > waiting)
    return notes


def ahead(rig, script):
    """Somebody else's script, waiting behind the long macro."""
    (sending := threading.Thread(target=rig.run, args=(script,))).start()
    until("the script", lambda: rig.recorder().waiting)
    return sending


@pytest.mark.parametrize("material", ["filament", "food"])
def test_a_pause_behind_a_long_macro_runs_once_and_whole_even_after_a_restart(v3, material):
    v3.start_print(nozzle=35)
    v3.stall()
    notes = queued(v3, connect(v3, material))
    restarted = connect(v3, material)
    with impatient(), pytest.raises(Unanswered):
        restarted.settle(notes)
    assert restarted.status().state == "printing"
    v3.carry_on()
    assert restarted.settle(dict(notes)) == PauseOutcome(ours=True)
    assert v3.recorder().path[-1][2] == (40 if material == "food" else 50)
    restarted.resume(JOB, notes)
    assert v3.recorder().targets == ([] if material == "food" else [["extruder", 140], ["extruder", 35]])


def test_a_persons_pause_that_gets_there_first_is_not_ours_and_still_resumes_hot(v3):
    printer = connect(v3)
    v3.start_print()
    v3.stall()
    person = ahead(v3, "PAUSE")
    notes = queued(v3, printer)
    v3.carry_on()
    person.join()
    assert printer.settle(notes).ours is False
    v3.press("resume")
    assert v3.query("extruder").target == 210


def test_a_later_pause_is_not_taken_for_ours(v3):
    printer = connect(v3)
    v3.start_print()
    notes, _ = paused(printer)
    v3.press("resume")
    until("the job to go on", lambda: v3.query("virtual_sdcard").file_position > notes["position"])
    v3.press("pause")
    assert printer.settle(notes).ours is False
    assert paused(printer)[1].ours is False
    assert v3.query("gcode_macro PRINTER_PARAM").hotend_temp == 210


def test_a_pause_that_comes_after_the_print_leaves_nothing_behind(v3):
    printer = connect(v3)
    v3.start_print()
    v3.stall()
    person = ahead(v3, "CANCEL_PRINT")
    notes = queued(v3, printer)
    v3.carry_on()
    person.join()
    assert printer.settle(notes).ours is False
    assert (v3.query("pause_resume").is_paused, v3.query("extruder").target) == (False, 0)


def test_a_pause_left_over_from_between_prints_does_not_swallow_ours(v3):
    v3.run("PAUSE_BASE")
    v3.start_print()
    assert (paused(connect(v3))[1], v3.state) == (PauseOutcome(ours=True), "paused")


@pytest.mark.parametrize(
    ("then", "cause"), [("M84", "not homed"), ("G1 Z254.8", "no room"), ("G1 Z250", None), ("G92 X-500", None)]
)
def test_a_head_that_was_not_lifted_is_reported(v3, then, cause):
    v3.start_print(nozzle=34, then=then)
    _, landing = paused(connect(v3, "food"))
    assert (landing.ours, v3.state) == (True, "paused")
    if cause:
        assert cause in landing.shortfall
        assert v3.recorder().path == []
    else:
        assert landing.shortfall is None
        assert v3.recorder().path[-1][:3] == [5, 212, 254.5 if "Z" in then else 40]
    v3.run("G28")


def test_a_lift_that_fails_late_is_reported_in_klippers_words_and_leaves_the_modes(v3, include):
    printer = connect(v3, "food")
    v3.start_print(nozzle=34)
    v3.stall()
    macro = ahead(v3, "G1 Z252")
    notes = queued(v3, printer)
    v3.carry_on()
    macro.join()
    shortfall = printer.settle(notes).shortfall
    assert shortfall is None if include else "Move out of range" in shortfall
    assert v3.query("gcode_move").absolute_coordinates
    v3.press("resume")
    assert min(step[2] for step in v3.recorder().path) == 252


@pytest.mark.parametrize("material", ["food", "filament"])
def test_our_pause_is_undone_from_above_though_its_notes_are_lost(v3, material):
    v3.start_print("earlier.gcode", z=2)
    v3.press("pause")
    v3.press("cancel")
    v3.start_print(nozzle=34, then="SET_IDLE_TIMEOUT TIMEOUT=77")
    state = gcode_state(v3)
    paused(connect(v3, "food"))
    connect(v3, material).resume(JOB, None)
    record = v3.recorder()
    assert (gcode_state(v3), record.targets, record.idle_timeout) == (state, [], 77)
    assert [step[:3] for step in record.path[-2:]] == [[100, 90, 40], [100, 90, 30]]


@pytest.mark.parametrize("noted", ["now", "in the first format"])
@pytest.mark.parametrize(("then", "now"), [("filament", "food"), ("food", "filament")])
def test_a_pause_is_undone_the_way_it_was_made(v3, then, now, noted):
    v3.start_print(nozzle=34)
    state, fed = gcode_state(v3), v3.query("toolhead").position[3]
    notes, _ = paused(connect(v3, then))
    if noted != "now":
        kept = ("token", "job", "elapsed", "idle", "timelapse", "aside", "shortfall", "ours", "position")
        notes = {name: notes[name] for name in kept} | {"target": 34.0}
    printer = connect(v3, now)
    printer.begin()
    printer.resume(JOB, notes)
    printer.restore(notes)
    record = v3.recorder()
    assert record.targets == ([] if then == "food" else [["extruder", 140], ["extruder", 34]])
    assert (gcode_state(v3), record.path[-1][3]) == (state, pytest.approx(fed))


def test_the_temperature_to_go_on_at_is_that_when_the_pause_had_its_turn(v3):
    printer = connect(v3)
    v3.start_print(nozzle=150)
    v3.stall()
    macro = ahead(v3, "M109 S235")
    notes = queued(v3, printer)
    v3.carry_on()
    macro.join()
    printer.settle(notes)
    v3.press("pause")
    printer.resume(JOB, notes)
    assert v3.query("extruder").target == 235


def test_the_printers_pause_and_resume_in_our_pause_do_not_leave_it_printing_at_standby(v3):
    printer = connect(v3)
    v3.start_print()
    notes, _ = paused(printer)
    v3.press("pause")
    v3.press("resume")
    v3.wait_for_state("printing")
    printer.restore(notes)
    assert v3.query("extruder").target == 210


@pytest.mark.parametrize("request_", ["cool", "resume"])
def test_a_request_that_a_resume_overtakes_touches_nothing(v3, request_, monkeypatch):
    printer = connect(v3)
    v3.start_print()
    notes, _ = paused(printer)
    run = printer._api.run

    def late(lines, *timeout):
        if len(lines) > 1:
            v3.press("resume")
            v3.recorder(clear=True)
        run(lines, *timeout)

    monkeypatch.setattr(printer._api, "run", late)
    if request_ == "cool":
        assert printer.cool(JOB, notes) is False
    else:
        with pytest.raises(EdgeinferError, match="somebody else has just resumed"):
            printer.resume(JOB, notes)
    assert (v3.recorder().targets, v3.recorder().path, v3.state) == ([], [], "printing")


def test_the_printers_own_pause_is_resumed_on_the_owners_word_but_not_on_food(v3):
    v3.start_print(then="; x")  # so that no earlier test's note in Moonraker's database has this pause's position
    v3.press("pause")
    with pytest.raises(EdgeinferError, match=r"unsafe for food.*M109"):
        connect(v3, "food").resume(JOB, None)
    connect(v3).resume(JOB, None)
    v3.wait_for_state("printing")
    assert v3.query("extruder").target == 210


def test_a_sensors_pause_is_not_resumed_without_filament(v3):
    printer = connect(v3)
    v3.start_print()
    v3.recorder(filament=False)
    until("the sensor's pause", lambda: v3.query("pause_resume").is_paused)
    assert printer.status().has_run_out
    with pytest.raises(EdgeinferError, match="runout finds no filament"):
        printer.resume(JOB, None)
    v3.recorder(filament=True)
    assert not printer.status().has_run_out
    printer.resume(JOB, None)
    v3.wait_for_state("printing")


def test_it_keeps_the_contract(v3):
    keeps_the_contract(connect(v3), v3.start_print)


def test_without_the_include_a_pause_that_reaches_the_next_print_is_owned_up_to(rig):
    printer = connect(rig.load("v3"))
    rig.start_print("next.gcode")
    rig.press("cancel")
    rig.start_print()
    rig.stall()
    person = ahead(rig, "CANCEL_PRINT\nSDCARD_PRINT_FILE FILENAME=next.gcode")
    notes = queued(rig, printer)
    rig.carry_on()
    person.join()
    assert (printer.settle(notes).ours, printer.status().job, rig.state) == (True, "next.gcode", "paused")


def test_with_the_include_a_late_request_does_not_reach_the_same_file_started_again(rig):
    printer = connect(rig.load("v3", include=True))
    for command in ("pause", "cancel"):
        rig.start_print()
        until("some time to pass", lambda: printer.status().elapsed > 0.3)
        rig.stall()
        person = ahead(rig, f"CANCEL_PRINT\nSDCARD_PRINT_FILE FILENAME={JOB}")
        notes = queued(rig, printer, command)
        rig.carry_on()
        person.join()
        assert printer.settle(notes).ours is False
        rig.wait_for_state("printing")
        rig.press("cancel")


def test_a_pause_that_the_file_asks_for_is_safe_for_food(rig):
    printer = connect(rig.load("v3", include=True), "food")
    rig.start_print(nozzle=34, ending="PAUSE ; add the filling\nG1 X101\n")
    printer.begin()
    rig.recorder(hurry=True)
    rig.wait_for_state("paused")
    printer.resume(JOB, None)
    rig.wait_for_state("complete")
    record = rig.recorder()
    assert (record.targets, [step[:3] for step in record.path[-3:]]) == (
        [],
        [[100, 90, 40], [100, 90, 30], [101, 90, 30]],
    )


def test_status_tells_a_heat_soak_from_printing_and_a_shutdown_from_a_pause(rig):
    printer = connect(rig.load("v3", include=True))
    rig.start_print(extruding=False)
    status = printer.status()
    assert (status.state, status.file, status.extruded, status.heating) == ("printing", JOB, 0, False)
    assert (status.layer, status.height) == (12, 30)
    assert status.elapsed > 0 and 0 < status.progress < 1
    rig.run("G1 E4")
    assert printer.status().extruded == 4
    notes = prepared(printer)
    rig.call("/printer/emergency_stop")
    rig.wait_for_state("paused")
    with pytest.raises(Halted, match=r"shutdown.*webhooks request"):
        printer.status()
    with pytest.raises(EdgeinferError, match=r"shutdown.*webhooks request"):
        printer.resume(JOB, notes)


def test_a_resume_that_answers_ok_and_does_not_resume_is_an_error(rig):
    printer = connect(rig.load("timelapse"))
    rig.start_print()
    notes, _ = paused(printer)
    rig.recorder(cold=True)
    with pytest.raises(EdgeinferError, match="did not resume: The nozzle is too cold"):
        printer.resume(JOB, notes)
    rig.press("cancel")
    printer.restore(notes)


@pytest.mark.parametrize(
    ("usual", "meanwhile", "held", "after"), [(86400, 0, 86400, 86400), (77, 0, 43200, 77), (77, 5000, 43200, 5000)]
)
def test_the_idle_timeout_is_never_shortened_and_is_put_back_unless_changed(rig, usual, meanwhile, held, after):
    printer = connect(rig.load("timelapse"), "food")
    rig.start_print(then=f"SET_IDLE_TIMEOUT TIMEOUT={usual}")
    first, _ = paused(printer)
    rig.run("RESUME_BASE")
    rig.wait_for_state("printing")
    notes, _ = paused(printer, earlier=first)
    assert rig.recorder().idle_timeout == held
    if meanwhile:
        rig.run(f"SET_IDLE_TIMEOUT TIMEOUT={meanwhile}")
    printer.resume(JOB, notes)
    connect(rig, "food").restore(notes)
    assert (rig.recorder().idle_timeout, rig.query("gcode_macro TIMELAPSE_TAKE_FRAME").enable) == (after, True)


@pytest.mark.parametrize("included", [False, True])
def test_a_timelapse_neither_swallows_nor_undoes_our_pause(rig, included):
    printer = connect(rig.load("timelapse", included))
    rig.start_print()
    rig.run(FRAME.format(True) + "TIMELAPSE_TAKE_FRAME")
    assert [step[2:] for step in rig.recorder().path] == [[30, rig.query("toolhead").position[3]]], (
        "the pack's PAUSE ran"
    )
    assert (printer.status().state, printer.status().in_timelapse_frame) == ("paused", True)
    with pytest.raises(EdgeinferError, match="timelapse"):
        printer.resume(JOB, None)

    def end_the_frame():
        until("the request", lambda: not rig.query("gcode_macro TIMELAPSE_TAKE_FRAME").enable)
        rig.run(FRAME.format(False))

    (frame := threading.Thread(target=end_the_frame)).start()
    notes, landing = paused(printer)
    frame.join()
    assert landing == PauseOutcome(ours=True)
    rig.run("TIMELAPSE_TAKE_FRAME")
    assert (printer.status().state, printer.status().in_timelapse_frame) == ("paused", False)
    printer.resume(JOB, notes)
    printer.restore(notes)
    assert rig.query("gcode_macro TIMELAPSE_TAKE_FRAME").enable


@pytest.mark.parametrize("included", [False, True])
def test_a_delta_parks_inside_its_circle_and_below_its_cone(rig, included):
    printer = connect(rig.load("bare", included, shape="delta"), "food", lift=100)
    rig.start_print(nozzle=34, z=120)
    assert paused(printer)[1] == PauseOutcome(ours=True)
    head = rig.query("toolhead")
    assert head.position[:3] == pytest.approx([0, head.axis_maximum[1] - 15, head.cone_start_z - 0.5], abs=0.01)


def test_an_include_that_is_not_last_is_reported_and_worked_round(rig):
    printer = connect(rig.load("bare", include=True, after="[include v3.cfg]\n"), "food")
    assert not printer.include_is_active()
    (concern,) = printer.concerns()
    plain, pause, resume, cancel, advice = concern.splitlines()
    assert (
        plain == "Use edgeinfer's buttons. The printer's own Pause, Resume and Cancel can heat, cool or push out food."
    )
    assert "Pause button is unsafe for food: PAUSE runs `M104 S140`" in pause
    assert "Resume button is unsafe for food: RESUME runs `G1 E" in resume
    assert "Cancel button is unsafe for food: CANCEL_PRINT runs `TURN_OFF_HEATERS`" in cancel
    assert "put [include edgeinfer.cfg] last" in advice
    rig.start_print(nozzle=34)
    notes, landing = paused(printer)
    printer.resume(JOB, notes)
    assert (landing, rig.recorder().targets) == (PauseOutcome(ours=True), [])


def test_the_beds_webcam_comes_first_on_the_front_ends_ports(rig):
    side, moved, nozzle = open_printer(WatchSpec(printer="moonraker://127.0.0.1:7126")).cameras()
    ways = itertools.product((80, 4409, 4408), ("snapshot", "stream"))
    urls = [f"http://127.0.0.1:{port}/webcam/?action={action}" for port, action in ways]
    assert (side.name, side.url, *side.fallbacks) == ("Side", *urls)
    assert (moved.url, *moved.fallbacks[:2]) == (urls[0], "http://127.0.0.1:8082/stream", urls[2])
    assert (nozzle.name, nozzle.url, nozzle.fallbacks) == ("Nozzle", "http://127.0.0.1:8081/stream", ())


def test_a_webcam_is_turned_clockwise_and_then_flipped_as_the_front_ends_do(rig):
    picture, printer = np.arange(6).reshape(2, 3, 1), connect(rig)
    for turns, across, down in itertools.product(range(4), [False, True], [False, True]):
        shown = {"rotation": 90 * turns, "flip_horizontal": across, "flip_vertical": down}
        rig.call("/server/webcams/item", name="Turned", stream_url="/turned", **shown)
        [webcam] = [one for one in printer.cameras() if one.name == "Turned"]
        expected = np.flip(np.rot90(picture, -turns), [0] * down + [1] * across)
        assert np.array_equal(webcam.orientation.apply(picture), expected)
    rig._http.delete(f"{rig.url}/server/webcams/item?name=Turned", timeout=60).raise_for_status()
