"""Tells pip, through Hatch, which libraries suit the Python that it is installing into.

No environment marker can: a 32-bit system on a 64-bit kernel, such as OctoPi on a Pi 5, reports aarch64.
"""

import struct
from pathlib import Path
from typing import Any

from hatchling.metadata.plugin.interface import MetadataHookInterface


class Dependencies(MetadataHookInterface):
    def update(self, metadata: dict[str, Any]) -> None:
        name = "requirements-32-bit.txt" if struct.calcsize("P") == 4 else "requirements.txt"
        lines = Path(self.root, "packaging", name).read_text().splitlines()
        metadata["dependencies"] = [line for line in lines if line and not line.startswith("#")]
