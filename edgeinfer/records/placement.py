"""A camera's placement as it is stored: in a watch's history, and in the file that a replay takes."""

from __future__ import annotations

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from edgeinfer.design.camera import Placement
from edgeinfer.errors import EdgeinferError, one_line
from edgeinfer.sources.view import Orientation

FORMAT, VERSION = "edgeinfer-placement", 1
_MOST_BYTES = 2**16


@dataclass(frozen=True, eq=False)
class PlacedCamera:
    placement: Placement
    camera: str = ""
    """Its name. Empty for whichever camera is watched."""
    orientation: Orientation = field(default_factory=Orientation)
    followed: tuple[str, ...] = ()
    """The latest healthy prints that the design check has followed through it."""
    is_moved: bool = False

    def stored(self) -> dict[str, Any]:
        own = {"placement": self.placement.as_dict(), "orientation": asdict(self.orientation)}
        return {"format": FORMAT, "version": VERSION, **vars(self), **own}


def parse_placement(stored: Any) -> PlacedCamera:
    try:
        if stored["format"] == FORMAT:
            if stored["version"] > VERSION:
                raise EdgeinferError(f"the placement has format version {stored['version']}: upgrade edgeinfer")
            placement, turned = Placement.from_dict(stored["placement"]), Orientation(**stored["orientation"])
            followed = tuple(map(str, stored["followed"]))
            return PlacedCamera(placement, str(stored["camera"]), turned, followed, bool(stored["is_moved"]))
    except (LookupError, TypeError):
        pass
    raise EdgeinferError("this is not a camera's placement, or it is damaged")


def open_placement(path: Path) -> PlacedCamera:
    try:
        with path.open("rb") as file:
            return parse_placement(json.loads(file.read(_MOST_BYTES)))
    except (ValueError, RecursionError) as error:
        raise EdgeinferError(f"{path} is not a camera's placement: download one from the page") from error
    except (OSError, EdgeinferError) as error:
        raise EdgeinferError(f"cannot use {path}: {one_line(error)}") from error
