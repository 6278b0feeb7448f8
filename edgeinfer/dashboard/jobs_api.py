"""Jobs, for the page: the runs of each with their measures, and what has been learned from the good ones."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from pathlib import PureWindowsPath
from typing import Any

from edgeinfer.detect.job import Job, file_name
from edgeinfer.errors import EdgeinferError
from edgeinfer.lab.results_csv import MARK, csv_line
from edgeinfer.records.downloads import measures_in
from edgeinfer.records.history import Record
from edgeinfer.records.record import MEASURE_COLUMNS
from edgeinfer.records.recordings import GOOD
from edgeinfer.teach.job_folder import key_of, keys_of
from edgeinfer.teach.jobs import MAX_RUNS
from edgeinfer.watch.prints import PrintWatch

_OF_A_RUN = ("id", "began", "file", "ending", "outcome", "note", "alerts", "pauses", "model", "fingerprint")
_NO_MEASURES = measures_in([None] * len(MEASURE_COLUMNS))


def job_of(run: Record) -> str:
    return key_of(run["file"], run["fingerprint"])


class JobsApi:
    def __init__(self, watch: PrintWatch) -> None:
        self._watch = watch

    def listing(self) -> dict[str, Any]:
        """The job that was printed last comes first."""
        return {"jobs": [job | {"runs": len(job["runs"])} for job in self._jobs().values()]}

    def one(self, key: str) -> dict[str, Any]:
        job, watch = self._find(key), self._watch.snapshot()
        runs = [run | {"measures": [*map(measures_in, run["measures"])]} for run in job["runs"]]
        return job | {"runs": runs, "is_placed": watch.expectation.placed is not None, "action": watch.spec.action}

    def learn(self, key: str) -> None:
        if not (runs := _to_learn_from(self._find(key)["runs"])):
            raise EdgeinferError("mark a run of this job as good first")
        self._watch.command("learn_job", key, [*filter(None, map(self._watch.records.folder, runs))])

    def table(self, key: str, over_time: bool) -> bytes:
        """A line for each run with its last measures, or else one for each time that a run was measured."""
        lines = [csv_line(["run", *_OF_A_RUN, *_NO_MEASURES])]
        for number, run in enumerate(reversed(self._find(key)["runs"]), 1):
            found = [*map(measures_in, run["measures"])]
            for measures in found if over_time else found[-1:] or [_NO_MEASURES]:
                cells = number, *(run[name] for name in _OF_A_RUN), *measures.values()
                lines.append(csv_line(["" if cell is None else cell for cell in cells]))
        return MARK + b"".join(lines)

    def _find(self, key: str) -> dict[str, Any]:
        if (job := self._jobs().get(key)) is None:
            raise EdgeinferError("no run of this job is kept any longer")
        return job

    def _jobs(self) -> dict[str, dict[str, Any]]:
        own, learning, failures = self._watch.command("job_folder")
        every, runs = self._watch.snapshot().situation.models.jobs, defaultdict[str, list[Record]](list)
        for run in self._watch.records.runs():
            runs[job_of(run)].append(run)
        for job in every:
            if not any(_applies(job, key, some) for key, some in runs.items()):
                runs[keys_of(job)[0]] = []
        jobs: dict[str, dict[str, Any]] = {}
        for key, some in runs.items():
            learned, good = next((job for job in every if _applies(job, key, some)), None), _to_learn_from(some)
            file = some[-1]["file"] if some else next(iter(learned.files), learned.name) if learned else ""
            jobs[key] = {
                "key": key,
                "file": PureWindowsPath(file).name,
                "runs": some,
                "good": len(good),
                "last": some[0]["began"] if some else None,
                "by_content": bool(some[0]["fingerprint"] if some else learned and learned.fingerprints),
                "is_learning": learning == key,
                "trouble": failures.get(key),
                "learned": learned
                and {
                    "name": learned.name,
                    "doubt": learned.doubt,
                    "runs": learned.runs,
                    "by_content": bool(learned.fingerprints),
                    "is_own": key in keys_of(learned) and any(job is learned for job in own),
                    "is_outdated": any(
                        (run["id"] in good) != (run["id"] in learned.runs) for run in some if not run.get("is_removed")
                    ),
                },
            }
        for name in {file_name(job["file"]) for job in jobs.values()}:
            slicings = [job for job in jobs.values() if file_name(job["file"]) == name]
            for number, one in enumerate(sorted(slicings, key=lambda job: [run["id"] for run in job["runs"][-1:]]), 1):
                one["version"] = number if len(slicings) > 1 else None
        return jobs


def _applies(job: Job, key: str, runs: Sequence[Record]) -> bool:
    if key in keys_of(job):
        return True
    return bool(runs) and not job.fingerprints and job.is_called(runs[0]["file"])


def _to_learn_from(runs: Sequence[Record]) -> list[str]:
    good = (run for run in runs if run["outcome"] == GOOD and not (run.get("is_running") or run.get("is_removed")))
    return [run["id"] for run in good][:MAX_RUNS]
