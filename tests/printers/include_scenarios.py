"""Installing the include file, and what a print tells of itself, on real Klipper behind real Moonraker."""

import pytest

from edgeinfer import EdgeinferError
from edgeinfer.printers.base import BedSize
from edgeinfer.printers.moonraker_include import ACTIVE, MISSING, OLD
from tests.support.klipper import KlipperRig
from tests.support.klipper.driving import connect

SAVED = (
    "#*# <---------------------- SAVE_CONFIG ---------------------->\n"
    "#*# DO NOT EDIT THIS BLOCK OR BELOW. The contents are auto-generated.\n"
    "#*#\n#*# [pause_resume]\n#*# recover_velocity = 77\n"
)


@pytest.fixture(scope="module")
def started():
    with KlipperRig("v3") as rig:
        yield rig


@pytest.fixture
def rig(started):
    for file in ("edgeinfer.cfg", "*.bak"):
        for path in (started.folder / "config").glob(file):
            path.unlink()
    return started


def files_of(rig):
    return {path.name: path.read_bytes() for path in (rig.folder / "config").iterdir() if "moonraker" not in path.name}


def test_a_print_hands_over_its_file_and_its_place_and_refuses_an_install(rig):
    printer, before = connect(rig), files_of(rig)
    rig.start_print(name := "stär #2.gcode", nozzle=0)
    data = (rig.folder / "jobs" / name).read_bytes()
    with pytest.raises(EdgeinferError, match="does not have the job's file"):
        list(printer.gcode(name))
    (rig.folder / "gcodes" / name).write_bytes(data)
    assert b"".join(printer.gcode(name)) == data
    assert data.index(b"TICK") <= printer.status().position < len(data)
    assert printer.bed() == BedSize((0, 0, 229, 227), False, "cartesian")
    for press in ("pause", "cancel"):
        with pytest.raises(EdgeinferError, match="between prints"):
            printer.include_file().install()
        rig.press(press)
    assert files_of(rig) == before


@pytest.mark.long
def test_it_is_installed_above_the_saved_settings_with_a_backup(rig):
    rig.load("mainsail", fresh=True)
    with (rig.folder / "config/printer.cfg").open("a") as config:
        config.write(SAVED)
    include, before = connect(rig).include_file(), files_of(rig)
    assert include.standing() == MISSING
    backup = include.install()
    assert (include.standing(), files_of(rig)[backup]) == (ACTIVE, before["printer.cfg"])
    assert rig.query("configfile=settings").settings["pause_resume"]["recover_velocity"] == 77
    assert connect(rig, "food").concerns() == []


@pytest.mark.long
def test_an_old_file_is_replaced_and_kept(rig):
    old = (rig.folder / "config/edgeinfer-1.cfg").read_bytes()
    (rig.folder / "config/edgeinfer.cfg").write_bytes(old)
    include = connect(rig.load("v3", include=True, fresh=True)).include_file()
    assert include.standing() == OLD
    backup = include.install()
    assert (include.standing(), files_of(rig)[backup.replace("printer", "edgeinfer")]) == (ACTIVE, old)


@pytest.mark.long
def test_a_klipper_that_does_not_start_gets_its_configuration_back(rig):
    rig.load("v3", after="[gcode_macro _EDGEINFER_OWN_CANCEL_PRINT]\ngcode:\n")  # a name that the file needs
    include, before = connect(rig).include_file(), files_of(rig)
    with pytest.raises(EdgeinferError, match=r"did not start.*already registered.*is back, and Klipper is running"):
        include.install()
    assert {name: data for name, data in files_of(rig).items() if not name.endswith(".bak")} == before
    assert include.standing() == MISSING


@pytest.mark.long
def test_a_print_that_starts_at_the_last_moment_is_not_restarted(rig):
    include = connect(rig.load("v3")).include_file()
    before, restart = files_of(rig)["printer.cfg"], include._restart
    include._restart = lambda: (rig.start_print(nozzle=0), restart())
    with pytest.raises(EdgeinferError, match=r"between prints.*is back"):
        include.install()
    assert (rig.state, files_of(rig)["printer.cfg"]) == ("printing", before)
    rig.press("cancel")


@pytest.mark.long
def test_a_heater_that_is_on_is_not_switched_off(rig):
    rig.load("v3").run("M104 S33")
    with pytest.raises(EdgeinferError, match="a heater is on"):
        connect(rig).include_file().install()
    assert rig.query("extruder").target == 33
