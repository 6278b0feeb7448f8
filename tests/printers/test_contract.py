"""Real Klipper keeps the same contract among its own scenarios, which need a network namespace."""

import pytest
from edgeinfer_export.demo.octoprint import VirtualOctoPrint, long_job, offline_config

from edgeinfer.printers.registry import KINDS, open_printer
from edgeinfer.watch.spec import WatchSpec
from tests.support.contract import keeps_the_contract
from tests.support.printers.families import FAMILIES


@pytest.mark.parametrize("family", FAMILIES)
def test_a_scripted_printer(scripted, family):
    machine, printer = scripted(family, printing=False)
    keeps_the_contract(printer, machine.start)
    assert machine.obeyed == [("pause", 1), ("resume", 1), ("cancel", 1), ("pause", 2), ("cancel", 2)]
    assert machine.commands == [command for command, _ in machine.obeyed]
    assert not getattr(machine, "crashed", []) and not getattr(machine, "unlisted", [])
    assert not printer.is_proven and not printer.can_pause_food


def test_a_real_octoprint(tmp_path):
    octoprint = VirtualOctoPrint(tmp_path, offline_config(""))

    def start_job(file):
        octoprint.wait_for_state("Operational")
        octoprint.call("/api/files/local", files={"file": (file, long_job(2000))}, data={"print": "true"})

    try:
        octoprint.connect()
        spec = WatchSpec(printer=octoprint.url.replace("http", "octoprint"), api_key=octoprint.key)
        keeps_the_contract(open_printer(spec), start_job)
    finally:
        octoprint.close()


def test_no_kind_of_printer_is_left_out():
    assert set(KINDS) - {"octoprint", "moonraker", "prusalink"} == {name.split("-")[0] for name in FAMILIES} - {"prusa"}
