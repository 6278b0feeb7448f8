"""A job's file on this machine's disk, in the form in which a printer hands one over."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from edgeinfer.errors import EdgeinferError, one_line

_CHUNK_BYTES = 2**16


def chunks_of(path: Path) -> Iterator[bytes]:
    try:
        with path.open("rb") as file:
            while chunk := file.read(_CHUNK_BYTES):
                yield chunk
    except OSError as error:
        raise EdgeinferError(f"cannot read {path}: {one_line(error)}") from error
