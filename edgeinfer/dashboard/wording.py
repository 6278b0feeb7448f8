"""Messages are written once, and tell a terminal's user of flags and variables. A page names its own fields instead."""

from __future__ import annotations

import re
from typing import Any

from edgeinfer.printers.address import WHERE_SECRETS_GO
from edgeinfer.printers.api import NEEDS_A_KEY

_KEY_FIELD = "“API key, password or access code”"
_UNTRUSTED = "the page cannot add an authority to trust, so see “Certificates” in the manual"
_INSTEAD = {
    NEEDS_A_KEY: "refuses access: it needs an API key that may control it",
    WHERE_SECRETS_GO: f"in {_KEY_FIELD}",
    "write the printer as KIND://HOST, where KIND is one of": "start the address with its kind, which is one of",
    "hook://NAME with --hook-command PROGRAM (hook_command in a farm), or as hook+": "",
    "give --ca-file (ca_file in a farm) a copy of": "under “Bambu Lab's certificate”, choose the file",
    "give the certificate of its CA with --ca-file": _UNTRUSTED,
    "give the certificate of its CA with --mqtt-ca": _UNTRUSTED,
    "give its CA with --mqtt-ca": _UNTRUSTED,
    "follow the printer with --moonraker": "follow the printer through Moonraker",
    "give its full URL as SOURCE": "add its full address under Camera, in Set-up",
    "give the camera's URL as SOURCE": "add a camera's address under Camera, in Set-up",
    "choose with --camera": "choose under Camera, in Set-up",
    " on the page, or with `edgeinfer control test-pause` and then `control confirm`": "",
    " on edgeinfer's page installs it, and `edgeinfer doctor --klipper-include` prints it": " installs it",
    "give each its own --name": "choose another name",
    "in topics and for `control` (printer, or lab)": "in notifications and MQTT topics",
    " in `edgeinfer status`": ", as the broker is told it",
}
_FOUND = re.compile("|".join(map(re.escape, _INSTEAD)))
_MESSAGES = {"error", "help", "outlook", "problems", "reason", "trouble", "unreachable", "blind", "only_warns"}


def for_the_page(answer: Any, is_message: bool = False) -> Any:
    """Rewords the messages in an answer, and nothing else."""
    if isinstance(answer, dict):
        if caution := answer.get("caution"):  # an alert has no room for the details, which stand among the problems
            answer = answer | {"caution": caution.partition("\n")[0].rstrip(".")}
        return {key: for_the_page(value, is_message or key in _MESSAGES) for key, value in answer.items()}
    if isinstance(answer, list):
        return [for_the_page(item, is_message) for item in answer]
    return _FOUND.sub(lambda found: _INSTEAD[found[0]], answer) if is_message and isinstance(answer, str) else answer
