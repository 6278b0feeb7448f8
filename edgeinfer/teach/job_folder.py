"""The jobs that were learned from the page, which a watch keeps in a folder of its own."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path, PureWindowsPath

from edgeinfer.detect.job import Job, file_name
from edgeinfer.errors import EdgeinferError, one_line
from edgeinfer.events import Events
from edgeinfer.files import unused_path
from edgeinfer.queues import SinkQueue
from edgeinfer.teach.jobfile import MAX_JOBS, SUFFIX, open_job, save_job
from edgeinfer.teach.jobs import learn_job, read_runs

_LONGEST_NAME, _BY_NAME = 60, "named-"


def key_of(file: str, fingerprint: str) -> str:
    """Prints are runs of one job if their G-code is the same or, where that was not read, their file's name."""
    return fingerprint or _BY_NAME + hashlib.sha256(ascii(file_name(file)).encode()).hexdigest()[:16]


def keys_of(job: Job) -> tuple[str, ...]:
    return job.fingerprints or tuple(key_of(file, "") for file in job.files or [""])


class JobFolder:
    def __init__(self, folder: Path | None, events: Events, use: Callable[[Sequence[Job]], None]) -> None:
        """`use` takes all of them, whenever they change. One that cannot be opened is told of, and left as it is."""
        self._folder, self._use, self._worker = folder, use, SinkQueue("learning a job", most=1)
        self.jobs: tuple[Job, ...] = ()
        self.learning: str | None = None
        """The key of the job that is being learned."""
        self.failures: dict[str, str] = {}
        """Why the last attempt failed, by the job's key."""
        for path in sorted(folder.glob(f"[!.]*{SUFFIX}"))[:MAX_JOBS] if folder else ():
            with events.reporting(f"job {path.stem}"):
                self.jobs += (open_job(path),)

    def learn(self, key: str, runs: list[Path]) -> None:
        """Returns at once. It takes the place of what was learned of this job before."""
        if self._folder is None:
            raise EdgeinferError("this watch has no data folder")
        if self.learning not in (None, key):
            raise EdgeinferError("another job is still being learned")
        if len(self.jobs) >= MAX_JOBS and not self._find(key):
            raise EdgeinferError(f"{MAX_JOBS} jobs are learned, which is the limit: forget one first")
        if self.learning is None:
            self.learning, self.failures = key, {}
            self._worker.put(lambda: self._learn(key, runs))

    def _learn(self, key: str, runs: list[Path]) -> None:
        try:
            footage = read_runs(runs)
            path = self._path(known.name) if (known := self._find(key)) else self._new_path(footage[0].file)
            job = learn_job(path.stem, [replace(run, path=Path("a run")) for run in footage])
            save_job(job := replace(job, fingerprints=() if key.startswith(_BY_NAME) else (key,)), path)
            self._change((*(one for one in self.jobs if one is not known), job))
        except Exception as error:  # whatever it is, the owner waits for an answer
            self.failures = {key: str(error) if isinstance(error, EdgeinferError) else one_line(error)}
        finally:
            self.learning = None

    def forget(self, key: str) -> None:
        if self.learning:
            raise EdgeinferError("a job is still being learned")
        if known := self._find(key):
            try:
                self._path(known.name).unlink(missing_ok=True)
            except OSError as error:
                raise EdgeinferError(f"cannot remove {self._path(known.name)}: {one_line(error)}") from error
            self._change(tuple(one for one in self.jobs if one is not known))

    def flush(self, seconds: float) -> bool:
        return self._worker.flush(seconds)

    def _change(self, jobs: tuple[Job, ...]) -> None:
        self.jobs = jobs
        self._use(jobs)

    def _find(self, key: str) -> Job | None:
        return next((job for job in self.jobs if key in keys_of(job)), None)

    def _path(self, name: str) -> Path:
        return Path(self._folder or "", name + SUFFIX)

    def _new_path(self, file: str) -> Path:
        """A job is called as its file is, so that takes only what any disk does."""
        name = re.sub(r"[^\w +-]+", " ", PureWindowsPath(file).stem)[:_LONGEST_NAME].strip()
        return unused_path(self._path(name or "job"))
