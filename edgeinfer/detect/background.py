"""The threads on which second looks run, so that no frame waits for one. All watches of a process share them."""

from __future__ import annotations

import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

# Any lower, and on a busy host a thread that holds Python's lock would keep the frame loops waiting.
_NICER = 5


def _give_way() -> None:
    if sys.platform == "linux":  # elsewhere a priority is the whole process's
        thread = threading.get_native_id()
        os.setpriority(os.PRIO_PROCESS, thread, os.getpriority(os.PRIO_PROCESS, thread) + _NICER)


# A thread is started only when all the others are busy.
POOL = ThreadPoolExecutor(os.cpu_count(), "second look", _give_way)
