"""What OctoPrint's Software Update needs in order to follow a git repository. Without an address it is told nothing."""

from __future__ import annotations

import importlib.metadata
import json
import os
import re
import subprocess
from dataclasses import dataclass
from typing import Any

from edgeinfer import __version__
from edgeinfer.errors import EdgeinferError

# No login, which OctoPrint would log, and nothing that git or pip would take for an option or a revision.
_ADDRESS = re.compile(r"(https?://([\w.-]+|\[[\da-f:]+\])(:\d+)?|file://)/[\w./~%+-]+")
_SECONDS = 20


def checked(address: object) -> str:
    text = str(address or "").strip()
    if text and not _ADDRESS.fullmatch(text):
        raise EdgeinferError("give the address to clone from, such as https://HOST/OWNER/edgeinfer.git, with no login")
    return text


def check_config(address: str) -> dict[str, Any]:
    if not address:
        return {}
    check = {
        "displayName": "edgeinfer",
        "displayVersion": _named(_installed_commit()),
        "type": "python_checker",
        "python_checker": _Repository(address),
        "offline": True,  # it may be on the local network
        "force_reinstall": True,  # pip would skip a commit that has the same version number
        "pip": f"git+{address}@{{target_version}}",
    }
    return {"edgeinfer": check}


@dataclass(frozen=True)
class _Repository:
    address: str

    def get_latest(self, *_: Any, online: bool = True, **__: Any) -> tuple[dict[str, Any], bool]:
        """The two versions, and whether ours is the newest."""
        installed, newest = _installed_commit(), self._newest_commit()
        local = {"name": _named(installed), "value": installed or __version__}
        return {"local": local, "remote": {"name": f"commit {newest[:8]}", "value": newest}}, installed == newest

    def _newest_commit(self) -> str:
        from octoprint.plugins.softwareupdate.exceptions import NetworkError

        command, quiet = ["git", "ls-remote", self.address, "HEAD"], os.environ | {"GIT_TERMINAL_PROMPT": "0"}
        try:
            answer = subprocess.run(command, env=quiet, capture_output=True, text=True, timeout=_SECONDS, check=True)
            return answer.stdout.split()[0]
        except (OSError, subprocess.SubprocessError, IndexError) as error:
            raise NetworkError(cause=error) from error


def _installed_commit() -> str | None:
    """pip notes it, unless it installed an archive."""
    source = json.loads(importlib.metadata.distribution("edgeinfer").read_text("direct_url.json") or "{}")
    return source.get("vcs_info", {}).get("commit_id")


def _named(commit: str | None) -> str:
    return f"{__version__} ({commit[:8]})" if commit else __version__
