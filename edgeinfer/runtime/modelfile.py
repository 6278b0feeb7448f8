"""The model file: a zip of a JSON manifest and the members that its stages name. See docs/model-file.md."""

from __future__ import annotations

import contextlib
import copy
import functools
import hashlib
import io
import json
import os
import shutil
import weakref
import zipfile
import zlib
from collections import UserDict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from edgeinfer.errors import EdgeinferError, one_line
from edgeinfer.files import write_atomically

FORMAT = "edgeinfer-model"
VERSION = 2
SECOND_LOOK = "second_look"
MAX_UNPACKED_BYTES = 512 * 2**20
MAX_INDEX_BYTES = 2**20  # of the archive's list of members: room for 10,000
MAX_MANIFEST_BYTES = 4 * 2**20
_KEPT_BYTES = 2**20  # of a member in memory
_MANIFEST = "manifest.json"
_SHIPPED = Path(__file__).parent.parent / "models"

# What reading a corrupted archive or a malformed manifest can raise.
DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, ValueError, LookupError, TypeError, AttributeError, RuntimeError)


def shipped_models() -> list[str]:
    return sorted(path.stem for path in _SHIPPED.glob("*.eim"))


def float32_twin_of(path: Path) -> Path:
    """Where training puts the same network without quantizing, for comparisons."""
    return path.with_suffix(".float32.eim")


def array_bytes(array: np.ndarray) -> bytes:
    buffer = io.BytesIO()
    np.save(buffer, array, allow_pickle=False)
    return buffer.getvalue()


class _Indexed(io.FileIO):
    """zipfile takes in its whole list of members with one read, before we could count them."""

    most: int | None = MAX_INDEX_BYTES

    def read(self, size: int | None = -1, /) -> bytes:
        if self.most and (size or 0) > self.most:
            raise ValueError(f"its list of members is larger than the limit of {MAX_INDEX_BYTES >> 20} MB")
        return super().read(size)


class Members(UserDict[str, Any]):
    """Bytes by name. A large one is read each time that it is wanted, since a back end keeps a copy of its own."""

    def __getitem__(self, name: str) -> bytes:
        member = self.data[name]
        return member() if callable(member) else member


def _read(archive: zipfile.ZipFile, entry: zipfile.ZipInfo, origin: str) -> bytes:
    try:
        with archive.open(entry) as member, io.BytesIO() as whole:
            shutil.copyfileobj(member, whole)  # in pieces: one read would take three times the memory
            return whole.getvalue()
    except (*DAMAGE, OSError) as error:
        raise EdgeinferError(f"{origin} is damaged, or was overwritten while in use ({one_line(error)})") from error


def _is_second_looks(member: str) -> bool:
    return SECOND_LOOK in member.split("/")


def _unpacked(path: Path, origin: str, second_look: bool) -> Members:
    """The file stays open for its large members, which so outlast an upgrade that replaces it."""
    with contextlib.ExitStack() as cleanup:
        archive = zipfile.ZipFile(file := cleanup.enter_context(_Indexed(path)))
        file.most, entries = None, archive.infolist()
        if sum(max(entry.file_size, entry.compress_size) for entry in entries) > MAX_UNPACKED_BYTES:
            raise EdgeinferError(f"{origin} unpacks to more than the limit of {MAX_UNPACKED_BYTES >> 20} MB")
        if archive.getinfo(_MANIFEST).file_size > MAX_MANIFEST_BYTES:
            raise EdgeinferError(f"{origin} has a manifest larger than the limit of {MAX_MANIFEST_BYTES >> 20} MB")
        if any(entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for entry in entries):
            raise ValueError(
                "it is not compressed by deflate"
            )  # the others unpack without bound, whatever size is stated
        wanted = (entry for entry in entries if second_look or not _is_second_looks(entry.filename))
        members = Members()
        for entry in wanted:
            is_large = entry.file_size > _KEPT_BYTES
            read = functools.partial(_read, archive, entry, origin)
            members[entry.filename] = read if is_large else archive.open(entry).read(entry.file_size)
        weakref.finalize(archive, cleanup.pop_all().close)
        return members


@dataclass
class ModelFile:
    manifest: dict[str, Any]
    members: Members | dict[str, bytes] = field(default_factory=dict)
    origin: str = "the model"
    path: Path | None = None

    @classmethod
    def open(cls, name_or_path: str | os.PathLike[str], *, second_look: bool = True) -> ModelFile:
        origin = os.fspath(name_or_path)
        path = _SHIPPED / f"{origin}.eim" if origin in shipped_models() else Path(os.path.expanduser(origin))
        if not os.path.isfile(path):
            raise EdgeinferError(f"no model {origin!r}: give a model file or one of {', '.join(shipped_models())}")
        try:
            members = _unpacked(path, origin, second_look)
            manifest = json.loads(members.pop(_MANIFEST))
            if manifest["format"] != FORMAT:
                raise ValueError("another format")
            if manifest["version"] > VERSION:
                raise EdgeinferError(f"{origin} has format version {manifest['version']}: upgrade edgeinfer to open it")
        except PermissionError as error:
            raise EdgeinferError(f"cannot read {origin}: {one_line(error)}") from error
        except (*DAMAGE, OSError) as error:
            if path.suffix.lower() == ".onnx":
                raise EdgeinferError(
                    f"{origin} is a bare ONNX graph: `edgeinfer wrap` makes it a model file"
                ) from error
            raise EdgeinferError(f"{origin} is damaged or is not a model file ({one_line(error)})") from error
        file = cls(manifest, members, origin, path)
        return file if second_look else file.without_second_look()

    @property
    def digest(self) -> str:
        return f"{zlib.crc32(b''.join(self.members.values())):08x}"

    @functools.cached_property
    def sha256(self) -> str:
        """The start of what `sha256sum` prints for the file. Ask as soon as it is opened: it may be replaced."""
        with self.path.open("rb") if self.path else io.BytesIO(self._packed()) as file:
            return f"sha256:{hashlib.file_digest(file, 'sha256').hexdigest()[:16]}"

    def without_second_look(self) -> ModelFile:
        manifest = copy.deepcopy(self.manifest)
        for keys in (manifest, manifest.get("taught", {}).get("base", {})):
            keys.pop(SECOND_LOOK, None)
        members = {name: data for name, data in self.members.items() if not _is_second_looks(name)}
        return ModelFile(manifest, members, self.origin, self.path)

    def array(self, member: str) -> np.ndarray:
        return np.load(io.BytesIO(self.members[member]), allow_pickle=False)

    def save(self, path: str | os.PathLike[str]) -> None:
        write_atomically(path, self._packed())

    def _packed(self) -> bytes:
        # A file states the oldest version that can run it, so that a lab's model opens on a device that is behind.
        version = VERSION if "patches" in self.manifest.get(SECOND_LOOK, {}) else 1
        manifest = json.dumps({**self.manifest, "format": FORMAT, "version": version}, indent=1).encode()
        buffer = io.BytesIO()
        with zipfile.ZipFile(buffer, "w") as archive:
            for name, data in {_MANIFEST: manifest, **self.members}.items():
                # A bare ZipInfo has a fixed date, so equal models are equal files.
                archive.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED)
        return buffer.getvalue()
