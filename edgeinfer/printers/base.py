"""What a watch needs of a printer. A protocol is a subclass of Printer, and a line in the registry."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from edgeinfer.errors import EdgeinferError
from edgeinfer.sources.view import Orientation

if TYPE_CHECKING:
    from edgeinfer.settings.spec import WatchSpec
    from edgeinfer.sources.frames import Camera

IDLE, PRINTING, PAUSING, PAUSED, BUSY = "idle", "printing", "pausing", "paused", "busy"
FINISHED, CANCELLED, LOST = "finished", "cancelled", "lost"
_NEAR_TARGET = 5.0  # degrees
_CLOCK_SLACK = 5.0  # seconds by which a printer's count of a job's time may step back

Notes = dict[str, Any]
"""What a printer must remember of one pause in order to undo it. It is stored as JSON, and outlives a restart."""


class Unanswered(EdgeinferError):
    """A request may have arrived, and may yet run. Any other error means that it was refused, or never sent."""


class Halted(EdgeinferError):
    """The printer answers, and says that it has shut down on an error."""


class NotOffered(EdgeinferError):
    """This printer never does that, so there is no use in asking again."""


class Disconnected(EdgeinferError):
    """The server answers, but has no printer."""


@dataclass(frozen=True)
class PrinterStatus:
    """None is whatever this printer does not tell."""

    state: str
    """BUSY is a print that is starting, resuming, cancelling or finishing."""
    job: str = ""
    """The print's id where there is one, or else its file."""
    elapsed: float | None = None
    """Seconds since the job was started, heating included."""
    heating: bool = False
    file: str = ""
    extruded: float | None = None
    """Millimetres of feed so far: 0 until the first extrusion."""
    progress: float | None = None
    """From 0 to 1."""
    layer: int | None = None
    height: float | None = None
    in_timelapse_frame: bool = False
    """Something that ends pauses by itself, such as a timelapse taking a frame, is at work."""
    has_run_out: bool = False
    """In a pause: a sensor finds no filament."""
    seconds_left: float | None = None
    """In a pause: until the printer switches its motors or its bed off, which loses the print. 0 once it has.

    If `cool` will come first and put that off, it is the later time.
    """
    ending: str | None = None
    """When idle: whether the last print was FINISHED, CANCELLED, or LOST to an error."""
    position: int | None = None
    """Bytes of the job's file that have been read. The head is a few moves behind."""
    head: tuple[float, float, float] | None = None
    """Where the nozzle is over the bed, in the machine's millimetres, once it is homed. Also between prints."""

    def continues(self, job: str, elapsed: float | None) -> bool:
        """Whether this is the same run of the job as was seen then, and not the same file started again."""
        restarted = elapsed is not None and self.elapsed is not None and self.elapsed < elapsed - _CLOCK_SLACK
        return self.state != IDLE and self.job == job and not restarted


@dataclass(frozen=True)
class PauseOutcome:
    """What came of a request to pause or cancel, as far as the printer can tell."""

    ours: bool | None = None
    """Whether a pause that now holds is the one that we asked for."""
    shortfall: str | None = None
    """What was left undone, such as the lift."""


@dataclass(frozen=True)
class Part:
    """One of the objects that the slicer has labelled."""

    name: str
    """Unique on its plate. It comes from the job's file, so it may hold anything."""
    outline: tuple[tuple[float, float], ...] = ()
    """X and Y in millimetres. Empty if the printer does not tell where the part is."""
    is_skipped: bool = False


@dataclass(frozen=True)
class Plate:
    parts: tuple[Part, ...]
    bounds: tuple[float, float, float, float] | None = None
    """The bed's least X, least Y, most X and most Y."""


@dataclass(frozen=True)
class BedSize:
    bounds: tuple[float, float, float, float]
    """The least X, least Y, most X and most Y that the nozzle prints at."""
    is_round: bool = False
    kinematics: str = ""
    """In Klipper's words, such as cartesian or corexy."""


@dataclass(frozen=True)
class Webcam:
    url: str = field(repr=False)
    orientation: Orientation = field(default_factory=Orientation)
    name: str = ""
    fallbacks: tuple[str, ...] = field(default=(), repr=False)
    """Where else on the printer's host it may be, to be tried in order until one gives a picture."""
    connect: Callable[[], Camera] | None = None
    """For a camera with a protocol of the printer's own. `url` then only names it."""


class Printer(ABC):
    """Making one contacts nothing. Each method raises EdgeinferError if it fails, and waits for a bounded time.

    `status`, `cameras`, `concerns`, `plate`, `gcode`, `bed` and `begin` may be called at any time, from any thread. The
    others are called by the pause controller alone, one at a time. A return from those proves nothing: `status` does.
    """

    is_proven = True
    """Whether the protocol has been tested against its makers' own software. If not, a test pause must come first."""
    can_pause_food = True
    """False where what a pause runs cannot be read."""

    def __init__(self, address: str, spec: WatchSpec) -> None:
        """`spec` is replaced when a live setting changes, so read it when it is needed."""
        self.spec = spec

    @abstractmethod
    def status(self) -> PrinterStatus:
        """A printer that has halted on an error raises Halted, with its own words for the cause."""

    def cameras(self) -> list[Webcam]:
        """The likeliest view of the whole bed first."""
        return []

    def concerns(self) -> list[str]:
        """What the owner should know before a print: why a pause would not work, or which button would be unsafe."""
        return []

    def gcode(self, file: str) -> Iterator[bytes]:
        """The running job's file, in chunks, as slowly as they are taken. It holds up no other call."""
        raise NotOffered("this kind of printer does not hand over its G-code")

    def bed(self) -> BedSize | None:
        return None

    def begin(self) -> None:  # noqa: B027
        """A print has been seen for the first time, perhaps part way. Called until it returns; it may be repeated."""

    def prepare(self, token: str, earlier: Notes | None) -> Notes:
        """Read, and change nothing. The notes are stored before the request is sent.

        `token` is new for each attempt, and is letters and digits. `earlier` is from an attempt not yet restored.
        """
        return {}

    @abstractmethod
    def pause(self, job: str, notes: Notes) -> None:
        """Send one request, and do not repeat it. It must not reach any job but this one."""

    @abstractmethod
    def cancel(self, job: str, notes: Notes) -> None:
        """The job may be printing, in our pause, or in somebody else's."""

    @abstractmethod
    def resume(self, job: str, notes: Notes | None) -> None:
        """Only ever on the owner's word. Without notes, the pause is not ours."""

    def settle(self, notes: Notes) -> PauseOutcome:
        """Return only once no earlier request can still run, even one sent before a restart. Called until it does."""
        return PauseOutcome()

    def cool(self, job: str, notes: Notes) -> bool:
        """Switch the nozzle off in our own pause, if every Resume button would reheat it before the first move.

        Returns whether it did. It never does with food. It may be repeated, and may add to the notes.
        """
        return False

    def plate(self) -> Plate:
        """Raises, with what is missing, if parts of this print cannot be skipped."""
        raise EdgeinferError("this kind of printer cannot skip a part")

    def skip(self, job: str, name: str) -> None:
        """Print no more of this part of the `plate`. The job may be printing or paused, and stays so."""
        raise EdgeinferError("this kind of printer cannot skip a part")

    def restore(self, notes: Notes) -> None:  # noqa: B027
        """Undo what a pause changed, once the print has gone on or ended. It may be repeated, or come much later."""

    def close(self) -> None:  # noqa: B027
        """Let go of connections."""


def is_heating(heaters: Iterable[tuple[float | None, float | None]]) -> bool:
    """From each heater's actual and target temperature. A cold paste extruder, with no target, is never heating."""
    return any(actual is not None and actual < target - _NEAR_TARGET for actual, target in heaters if target)


def octoprint_state(state_id: str) -> str:
    """By name, because OctoPrint's is_printing() means different things in 1.11 and 2.0."""
    if state_id in ("STARTING", "RESUMING", "CANCELLING", "FINISHING"):
        return BUSY
    return {"PRINTING": PRINTING, "PAUSING": PAUSING, "PAUSED": PAUSED}.get(state_id, IDLE)
