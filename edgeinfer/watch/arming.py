"""Would it pause now, and if not, why not? Nothing else answers that, for the command, the page or the plugin."""

from __future__ import annotations

import contextlib
import hashlib
import uuid
from dataclasses import dataclass, replace

from edgeinfer.design.report import PRINTS_TO_TRUST, UNSEEN
from edgeinfer.detect.check import JobComparison, Models
from edgeinfer.errors import EdgeinferError
from edgeinfer.pausing.machine import News
from edgeinfer.printers.base import Printer
from edgeinfer.printers.registry import address_of
from edgeinfer.records.history import History
from edgeinfer.records.migrations import TESTS
from edgeinfer.settings.spec import WatchSpec
from edgeinfer.watch.expectation import Expectation

UNTRIED, RUNNING, PAUSED, FAILED = "untried", "running", "paused", "failed"
CONFIRMED, DECLINED = "confirmed", "declined"
NO_PRINTER, UNTESTED = "this watch has no printer", "no test pause is confirmed yet"
UNREADABLE = "what this printer's pause runs cannot be read, so with food it is never asked to pause"
_UNPROVEN = f"this kind of printer was not tried on hardware, and {UNTESTED}"
_CHANGED = "the printer or the material has changed, and no test pause is confirmed for it yet"
_UNSAFE = "you answered that the last test pause did not stop the printer safely"
_CHANGED_MEANWHILE = "the printer or the material was changed during it"
_HOW_TO_TEST = "run one from Set-up on the page, or with `edgeinfer control test-pause` and then `control confirm`"
_LATEST, _LATEST_VERSION = "latest test pause", 1


@dataclass(frozen=True)
class PauseTest:
    state: str = UNTRIED
    failure: str = ""
    id: str = ""


def why_design_only_warns(expected: Expectation) -> str | None:
    """Of the check against the G-code alone."""
    if expected.placed is None:
        return "the camera has not been placed"
    if expected.is_moved:
        return "the camera has moved since it was placed"
    if expected.trouble:
        return "this print's G-code could not be read"
    if expected.design and expected.design.is_guessed:
        return "this print's G-code does not say when material flows"
    if expected.is_overruled:
        return "you have let this print go on after the G-code check's alert"
    if (count := len(expected.placed.followed)) < PRINTS_TO_TRUST:
        return f"the G-code check has followed {count or 'none'} of the {PRINTS_TO_TRUST} healthy prints that it needs"
    if expected.report and expected.report.state == UNSEEN:
        return "the part cannot be told from its background"
    return None


class Arming:
    def __init__(self, printer: Printer | None, history: History, was_tested: bool | None = None) -> None:
        """A host that requires a test of every printer says whether its own settings know of one."""
        self._printer, self._history, self._always_needs_test = printer, history, was_tested is not None
        stored = latest = None
        with contextlib.suppress(EdgeinferError):
            stored, latest = history.recall(TESTS), history.recall(_LATEST)
        self._confirmed: list[dict[str, str]] = stored["confirmed"] if stored else []
        self._declined: list[dict[str, str]] = stored.get("declined", []) if stored else []
        self._test, self._tested_way = PauseTest(), dict[str, str]()
        if latest and latest.get("version") == _LATEST_VERSION:
            self._test, self._tested_way = PauseTest(**latest["test"]), latest["way"]
        if was_tested and not stored:
            self._store(is_safe=True)

    @property
    def test(self) -> PauseTest:
        """It outlives a new start of the watch, as its pause does."""
        if self._test.state == UNTRIED or self._tested_way == self._way_of_pausing:
            return self._test
        is_open = self._test.state in (RUNNING, PAUSED)
        return PauseTest(FAILED, _CHANGED_MEANWHILE, self._test.id) if is_open else PauseTest()

    @test.setter
    def test(self, test: PauseTest) -> None:
        self._test = test
        self._history.remember(_LATEST, {"version": _LATEST_VERSION, "test": vars(test), "way": self._tested_way})

    @property
    def _way_of_pausing(self) -> dict[str, str]:
        """A test holds for one printer and one material."""
        spec = self._printer.spec if self._printer else WatchSpec()
        return {"printer": hashlib.sha256(ascii(address_of(spec)).encode()).hexdigest()[:16], "material": spec.material}

    def _store(self, *, is_safe: bool) -> None:
        way = self._way_of_pausing
        self._confirmed = [one for one in self._confirmed if one != way] + [way] * is_safe
        self._declined = [one for one in self._declined if one != way] + [way] * (not is_safe)
        self._history.remember(TESTS, {"confirmed": self._confirmed, "declined": self._declined})

    @property
    def is_tested(self) -> bool:
        return bool(self._confirmed) and self._way_of_pausing in self._confirmed

    @property
    def why_not_this_printer(self) -> str | None:
        if (printer := self._printer) is None:
            return NO_PRINTER
        if printer.spec.is_food and not printer.can_pause_food:
            return UNREADABLE
        if self.is_tested:
            return None
        if self._declined and self._way_of_pausing in self._declined:
            return _UNSAFE
        if self._confirmed:
            return _CHANGED
        return UNTESTED if self._always_needs_test else None if printer.is_proven else _UNPROVEN

    @property
    def advice(self) -> str | None:
        """For an owner who has chosen to pause, and would not get that."""
        if (why := self.why_not_this_printer) is None or self._printer is None or self._printer.spec.action == "warn":
            return None
        return f"it only warns, because {why}" + f": {_HOW_TO_TEST}" * (why != UNREADABLE)

    def why_only_warns(self, models: Models, comparison: JobComparison | None, expected: Expectation) -> str | None:
        """Until it is known which job a print is, any that is validated counts."""
        if (why := self.why_not_this_printer) or models.detector_may_pause:
            return why
        by_job = comparison.may_pause if comparison else any(not job.doubt for job in models.jobs)
        if by_job or (why := why_design_only_warns(expected)) is None:
            return None
        if not (self._printer and self._printer.spec.is_food):
            return f"{models.detector.name} has not been taught and validated on your prints"
        return f"{'no validated job is being compared' if models.jobs else 'no job is learned yet'}, and {why}"

    def start_test(self) -> str:
        """Returns the id to pause under."""
        self._tested_way = self._way_of_pausing
        self.test = PauseTest(RUNNING, id=uuid.uuid4().hex)
        return self.test.id

    def hear(self, news: News) -> None:
        is_open = self._test.state not in (UNTRIED, CONFIRMED, DECLINED)
        if is_open and news.alert == self._test.id and news.event in ("paused", "pause_failed"):
            self.test = PauseTest(
                PAUSED if news.event == "paused" else FAILED, news.fields.get("reason", ""), news.alert
            )

    def abandon_test(self) -> None:
        """Its pause has been dropped without a word, as when somebody else paused first."""
        if self.test.state == RUNNING:
            self.test = replace(self.test, state=FAILED, failure="the print was paused or ended by somebody else")

    def confirm(self) -> None:
        if self.test.state not in (PAUSED, CONFIRMED):
            raise EdgeinferError("no test pause has worked yet: run one during a print")
        self.test = replace(self.test, state=CONFIRMED)
        self._store(is_safe=True)

    def decline(self) -> None:
        """The printer did not stop safely, whatever an earlier test showed."""
        if self.test.state not in (PAUSED, CONFIRMED, DECLINED):
            raise EdgeinferError("no test pause has paused the printer yet: run one during a print")
        self.test = replace(self.test, state=DECLINED)
        self._store(is_safe=False)
