"""A large farm, shared between processes: in one, Python's lock keeps the watches from using a second core.

Each shard is a `RunningFarm` that prints its own events. The first process only reads the file and directs them.
"""

from __future__ import annotations

import contextlib
import socket
import subprocess
import time
from collections.abc import Callable
from dataclasses import replace
from multiprocessing.connection import Connection
from typing import Any

from edgeinfer.errors import EdgeinferError
from edgeinfer.events import Listener
from edgeinfer.farm.config import Farm
from edgeinfer.farm.runner import Runner

_WATCHES_A_SHARD = 32
_ANSWER_SECONDS, _CHANGING_SECONDS = 30, 300  # closing a watch may wait for its printer and its broker
_RETRY_SECONDS = 5
_LOST = "a process of this farm has ended or hangs"


def shard_count(farm: Farm) -> int:
    return min(farm.workers, -(-len(farm.specs) // _WATCHES_A_SHARD))


def obey(descriptor: int, running: Runner) -> None:
    """In a shard, until the first process hangs up or dies."""
    with contextlib.suppress(EOFError, ConnectionError), Connection(descriptor) as connection:
        while True:
            method, arguments = connection.recv()
            try:
                answer = getattr(running, method)(*arguments)
            except EdgeinferError as error:
                answer = EdgeinferError(str(error))
            connection.send(answer)


class _Shard:
    def __init__(self, number: int, command: Callable[[int], list[str]]) -> None:
        self.part, self._command, self.names = f"process {number}", command, set[str]()
        self.start()

    def start(self) -> None:
        self.started_at = time.monotonic()
        ours, theirs = socket.socketpair()
        with theirs:
            # In a session of its own, Ctrl-C reaches only the first process, which then ends the others.
            descriptor = theirs.fileno()
            self._process = subprocess.Popen(self._command(descriptor), pass_fds=[descriptor], start_new_session=True)
        self._connection = Connection(ours.detach())

    def ask(self, method: str, *arguments: object) -> None:
        with contextlib.suppress(OSError):  # then there is no answer either
            self._connection.send((method, arguments))

    def answer(self, seconds: float) -> Any:
        with contextlib.suppress(EOFError, OSError):
            if self._connection.poll(seconds):
                return self._connection.recv()
        self.hang_up()
        self.end(0)
        return EdgeinferError(_LOST)

    @property
    def is_lost(self) -> bool:
        return self._connection.closed

    def hang_up(self) -> None:
        self._connection.close()

    def end(self, seconds: float) -> None:
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(seconds)
        self._process.kill()
        self._process.wait()


class ShardedFarm(Runner):
    def __init__(self, farm: Farm, listener: Listener, command: Callable[[int], list[str]]) -> None:
        """`command` starts a process that will `obey` on a descriptor."""
        self._shards = [_Shard(number + 1, command) for number in range(shard_count(farm))]
        super().__init__(farm, listener)

    def apply(self, farm: Farm) -> None:
        """All check before any changes, and all stop before any starts, so that no printer has two watches."""
        wanted = [str(spec.name) for spec in farm.specs]
        shares = [shard.names.intersection(wanted) for shard in self._shards]
        for name in wanted:
            if not any(name in share for share in shares):
                min(shares, key=len).add(name)
        self._ask_all("check", farm, shares)
        self.farm = farm
        for shard, share in zip(self._shards, shares, strict=True):
            shard.names = share
        self._ask_all("retire", farm, shares)
        self._ask_all("apply", farm, shares)
        for shard in self._shards:
            self.events.problem(shard.part, None)

    def _ask_all(self, method: str, farm: Farm, shares: list[set[str]]) -> None:
        for shard, share in zip(self._shards, shares, strict=True):
            shard.ask(method, self._part(farm, share))
        for answer in [shard.answer(_CHANGING_SECONDS) for shard in self._shards]:
            if isinstance(answer, EdgeinferError):
                raise answer

    def _part(self, farm: Farm, names: set[str]) -> Farm:
        specs = [spec for spec in farm.specs if spec.name in names]
        return replace(farm, workers=max(1, farm.workers // len(self._shards)), specs=specs)

    def review(self) -> tuple[bool, str | None]:
        reviews = [self._review(shard) for shard in self._shards]
        return any(is_running for is_running, _ in reviews), next((words for _, words in reviews if words), None)

    def _review(self, shard: _Shard) -> tuple[bool, str | None]:
        """A shard that is lost is started again, and its watches go on from what they stored."""
        if not shard.is_lost:
            shard.ask("review")
            if isinstance(answer := shard.answer(_ANSWER_SECONDS), tuple):
                return answer[0] or shard.part in self.events.problems, answer[1]
        part, names = shard.part, ", ".join(sorted(shard.names))
        if part not in self.events.problems:
            self.events.problem(part, f"it has ended or hangs, and is started again. Not watched till then: {names}")
        if time.monotonic() - shard.started_at > _RETRY_SECONDS:
            with contextlib.suppress(OSError):  # memory may be short for now
                shard.start()
            shard.ask("apply", self._part(self.farm, shard.names))
            trouble = shard.answer(_CHANGING_SECONDS)
            if not shard.is_lost:
                self.events.problem(part, trouble and str(trouble))
        return True, None

    def close(self) -> dict[str, int]:
        """Each shard tells of its own messages."""
        for shard in self._shards:
            shard.hang_up()
        for shard in self._shards:
            shard.end(_CHANGING_SECONDS)
        return {}
