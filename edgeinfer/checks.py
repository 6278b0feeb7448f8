"""Checks of an installation. Each returns what it found, or raises an error that names the fix.

They import what they check as they go, since that is what may be broken.
"""

from __future__ import annotations

import contextlib
import importlib
import platform
import struct
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import edgeinfer
from edgeinfer.backend import accelerated_by, chosen
from edgeinfer.errors import EdgeinferError, one_line

if TYPE_CHECKING:
    import numpy as np

    from edgeinfer.printers.base import Printer
    from edgeinfer.settings.spec import WatchSpec
    from edgeinfer.sinks.mqtt.broker import Broker

# Wheels for 32-bit Pis link to libraries that the system may lack.
_REQUIRED = {
    "numpy": ("numpy", "libopenblas0"),
    "PIL.Image": ("pillow", "libopenjp2-7 libtiff6 libwebpdemux2 libwebpmux3 liblcms2-2 libxcb1"),
}


def required_libraries() -> None:
    for module, (package, system_packages) in _REQUIRED.items():
        try:
            importlib.import_module(module)
        except (ImportError, OSError) as error:
            cause = one_line(error.__cause__ or error.__context__ or error)[:100]
            raise EdgeinferError(
                f"{package} does not load ({cause}): run `sudo apt install {system_packages}`, "
                f"and if that is not enough, `{sys.executable} -m pip install --force-reinstall {package}`"
            ) from error


def back_end() -> str:
    required_libraries()
    bits = 8 * struct.calcsize("P")  # platform.machine() names the kernel, which can be 64-bit under a 32-bit system
    system = f"{bits}-bit Python {platform.python_version()} on {platform.machine()}"
    name = {"onnxruntime": "ONNX Runtime", "ncnn": "ncnn", "numpy": "NumPy alone"}[chosen()]
    if name == "ONNX Runtime":
        name += " and Numba" if accelerated_by("numba") else " without Numba"
    if bits == 32 and (name == "ncnn" or platform.machine() == "armv6l"):
        return f"{name}, {system}; as is normal on this system"
    missing = [one for one in (("ncnn",) if bits == 32 else ("onnxruntime", "numba")) if not accelerated_by(one)]
    advice = f"; for speed, install {' and '.join(missing)} and leave EDGEINFER_BACKEND unset"
    return f"{name}, {system}{advice * bool(missing)}"


def model(name_or_path: str) -> str:
    import numpy as np

    from edgeinfer.detect.cadence import seconds_between

    loaded = edgeinfer.load(name_or_path)
    picture = np.random.default_rng(0).integers(0, 256, (*loaded.input_size(720, 1280), 3), np.uint8)
    shrunk = np.ascontiguousarray(picture[: loaded.input.height, : loaded.input.width])
    first = _seconds_for(lambda: loaded.of_whole(shrunk))
    notes = [f"{loaded.name}, {1000 * first:.0f} ms a frame"]
    if loaded.second_look:
        second = max(_seconds_for(lambda: loaded.predict(picture)) - first, 0)
        notes.append(f"a second look takes {second:.2f} s, so it will come every {seconds_between(second):.0f} s")
    return "; ".join(notes + ["it only warns"] * (not loaded.may_pause))


def _seconds_for(run: Callable[[], object]) -> float:
    run()  # the first also pays for starting up
    started = time.perf_counter()
    run()
    return time.perf_counter() - started


def cameras(spec: WatchSpec, printer: Printer | None) -> str:
    from edgeinfer.sources.opening import is_recording, replay
    from edgeinfer.watch.cameras import cameras_of

    found: list[tuple[str, np.ndarray, str | None]] = []
    try:
        if spec.source and is_recording(spec.source):
            found.append((spec.source, next(replay(Path(spec.source)))[2].rgb(), None))
        else:
            for camera in cameras_of(spec, printer):
                with contextlib.closing(camera):
                    rgb = camera.newest().rgb()
                found.append((camera.name, rgb, camera.advice))
    except EdgeinferError as error:
        raise EdgeinferError(
            f"{error}. Check that the camera is on, and that its address opens in a browser"
        ) from error
    return "; ".join(_picture(*one) for one in found)


def _picture(name: str, rgb: np.ndarray, advice: str | None) -> str:
    from edgeinfer.detect.picture import why_unusable

    if reason := why_unusable(rgb):
        raise EdgeinferError(f"{name}: {reason}. Light the bed evenly, and aim and focus the camera on it")
    return f"{rgb.shape[1]}x{rgb.shape[0]} from {name}" + (f"; note: {advice}" if advice else "")


def printer(found: Printer) -> str:
    from edgeinfer.records.history import History
    from edgeinfer.watch.arming import Arming

    try:
        state = found.status().state
    except EdgeinferError as error:
        raise EdgeinferError(f"{error}. Check the address and port, and that the printer is on") from error
    stored = found.spec.data and found.spec.data / "history.sqlite"
    advice = Arming(found, History(stored if stored and stored.exists() else None)).advice
    untried = not found.is_proven and "not tried on hardware" not in str(advice)
    notes = [untried and "this kind of printer was not tried on hardware", advice, *found.concerns()]
    return "; ".join([state, *(f"note: {note}" for note in notes if note)])


def broker(address: Broker) -> str:
    from edgeinfer.sinks.mqtt.broker import refusal

    client, answers = address.client(), []
    client.on_connect = lambda _client, _data, _flags, code, *_: answers.append(refusal(code))
    try:
        client.connect(address.host, address.port, 5)
        deadline = time.monotonic() + 5
        while not answers and time.monotonic() < deadline and client.loop(0.1) == 0:
            pass
    except OSError as error:
        fix = (
            "give its CA with --mqtt-ca"
            if "CERTIFICATE" in str(error)
            else "check the host and port, and that it is running"
        )
        raise EdgeinferError(f"cannot reach {address} ({one_line(error)}): {fix}") from error
    finally:
        client.disconnect()
    if answers != [None]:
        raise EdgeinferError(
            f"{address} {answers[0]}: check the login"
            if answers
            else f"{address} does not answer in MQTT: check the port, and mqtt:// against mqtts://"
        )
    return f"connected to {address}"


def notifications(urls: Sequence[str], words: str = "Notifications work.") -> str | None:
    from edgeinfer.sinks.notifications import Delivered, Notice, deliver, sample_picture, services

    notice, notes = Notice("edgeinfer: a test", words, "info", sample_picture), []
    for number, service in enumerate(services(urls), 1):
        if not (arrival := deliver(service, notice)):
            raise EdgeinferError(f"service {number} cannot be reached, or refuses the message: check its URL")
        if arrival == Delivered.WORDS_ALONE:
            which = f"service {number}" if len(urls) > 1 else "the service"
            fix = " (to allow pictures, set attachment-cache-dir and base-url on your ntfy server)"
            notes.append(
                f"only the words went through, since {which} did not take the picture"
                + fix * urls[number - 1].strip().lower().startswith("ntfy")
            )
    return "; note: ".join(["a test was sent", *notes]) if urls else None
