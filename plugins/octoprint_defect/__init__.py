"""The OctoPrint plugin. Only glue and the page run in OctoPrint's process; the model runs in a child.

The child imports this package too, so OctoPrint itself is imported only on loading.
"""

from __future__ import annotations

from typing import Any

__plugin_name__ = "edgeinfer"
__plugin_pythoncompat__ = ">=3.11,<4"
__plugin_license__ = "MIT"
__plugin_implementation__: Any
__plugin_hooks__: dict[str, Any]


def __plugin_load__() -> None:
    from octoprint_defect.plugin import EdgeinferPlugin

    global __plugin_implementation__, __plugin_hooks__
    __plugin_implementation__ = EdgeinferPlugin()
    __plugin_hooks__ = __plugin_implementation__.hooks()
