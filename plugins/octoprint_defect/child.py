"""The child process's start: lower its priority, check its libraries, and hand over to the detector."""

from __future__ import annotations

import os
import sys

from edgeinfer import checks
from edgeinfer.errors import EdgeinferError
from octoprint_defect.link import Link


def main() -> None:
    if hasattr(os, "nice"):
        os.nice(15)
    link = Link(sys.stdin.buffer, os.fdopen(os.dup(1), "wb"), "OctoPrint")
    os.dup2(2, 1)  # whatever a library prints goes to the log, not into the link
    link.start()
    status = 0
    try:
        checks.required_libraries()
        from octoprint_defect.detector import Detector

        Detector(link).run()
    except EdgeinferError as error:
        link.notify("unfit", reason=str(error))
        status = 1
    except KeyboardInterrupt:
        pass
    except Exception:
        sys.excepthook(*sys.exc_info())
        status = 1
    os._exit(status)  # a thread that is still reading the link would block an ordinary exit


if __name__ == "__main__":
    main()
