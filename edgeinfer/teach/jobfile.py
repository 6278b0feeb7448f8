"""A learned job on disk, in the model file's container. See docs/teaching.md."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path

import numpy as np

from edgeinfer.detect.job import Framing, Job, Spread
from edgeinfer.detect.matching import CELL
from edgeinfer.detect.material import COLOURS, THUMBNAIL
from edgeinfer.errors import EdgeinferError, one_line
from edgeinfer.runtime.modelfile import DAMAGE, ModelFile, array_bytes
from edgeinfer.sources.images import opened
from edgeinfer.sources.view import Box

VERSION, SUFFIX, MAX_JOBS = 2, ".job", 64
_MOST_PIXELS = 256 * 256


def save_job(job: Job, path: Path) -> None:
    framing = job.framing
    described = {
        "version": VERSION,
        "files": job.files,
        "fingerprints": job.fingerprints,
        "runs": job.runs,
        "by_printer": job.by_printer,
        "doubt": job.doubt,
        "spread": asdict(job.spread),
        "aspect": framing.aspect,
        "window": framing.window,
        "size": framing.size,
        "side": framing.side,
        "progress": job.progress.round(5).tolist(),
    }
    members = {f"pictures/{number}.jpg": picture for number, picture in enumerate(job.pictures)}
    members |= {"usual.npy": array_bytes(framing.usual), "colours.npy": array_bytes(framing.colours)}
    ModelFile({"job": described}, members).save(path)


def open_job(path: Path) -> Job:
    """It is called as its file is."""
    if not path.is_file():
        raise EdgeinferError(f"there is no job {path}: `edgeinfer teach --job` makes one")
    file = ModelFile.open(path.absolute())
    if "job" not in file.manifest:
        raise EdgeinferError(f"{path} is a model, not a learned job: give it as --model")
    try:
        if (version := file.manifest["job"]["version"]) <= VERSION:
            return _job_in(file, path.stem)
    except (*DAMAGE, EdgeinferError) as error:
        raise EdgeinferError(f"{path} is damaged ({one_line(error)})") from error
    raise EdgeinferError(f"{path} has format version {version}: upgrade edgeinfer to open it")


def open_jobs(paths: Iterable[Path]) -> list[Job]:
    """A folder stands for the jobs in it."""
    files = [file for path in paths for file in (_jobs_under(path) if path.is_dir() else [path])]
    if len(files) > MAX_JOBS:
        raise EdgeinferError(f"there are {len(files)} jobs, more than the limit of {MAX_JOBS}")
    return [open_job(file) for file in files]


def _jobs_under(folder: Path) -> list[Path]:
    if not (found := sorted(folder.glob(f"[!.]*{SUFFIX}"))):
        raise EdgeinferError(f"{folder} holds no {SUFFIX} files: `edgeinfer teach --job` makes them")
    return found


def _job_in(file: ModelFile, name: str) -> Job:
    described = file.manifest["job"]
    width, height = map(int, described["size"])
    usual, colours = (file.array(member).astype(np.float32) for member in ("usual.npy", "colours.npy"))
    window, side = Box.parse(described["window"]), max(int(described.get("side") or 0), 0) or None
    framing = Framing(float(described["aspect"]), window, (width, height), usual, colours, side)
    spread = Spread(**{key: float(value) for key, value in described["spread"].items()})
    progress = np.array(described["progress"], float)
    pictures = [file.members[f"pictures/{number}.jpg"] for number in range(len(progress))]
    numbers = np.concatenate([progress, usual.ravel(), colours, [framing.aspect, *asdict(spread).values()]])
    if not np.isfinite(numbers).all() or min(spread.departure, framing.aspect, len(pictures)) <= 0:
        raise ValueError("a number is out of range")
    if (usual.shape, colours.shape) != ((*THUMBNAIL[::-1], 3), (COLOURS,)):
        raise ValueError("a table has the wrong size")
    for picture in pictures:
        with opened(picture) as image:
            if image.size != framing.size or width % CELL or height % CELL or width * height > _MOST_PIXELS:
                raise ValueError("a picture has the wrong size")
    files, fingerprints, runs = (tuple(map(str, described.get(key, ()))) for key in ("files", "fingerprints", "runs"))
    by_printer, doubt = described["by_printer"] is True, described["doubt"] and str(described["doubt"])
    return Job(name, framing, pictures, progress, spread, files, by_printer, doubt, fingerprints, runs)
