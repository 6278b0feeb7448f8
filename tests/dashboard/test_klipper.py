from pathlib import Path

from tests.support.klipper import run_isolated


def test_from_an_empty_folder_to_a_pause_and_a_resume():
    run_isolated(Path(__file__).with_name("klipper_scenarios.py"), "-x")
