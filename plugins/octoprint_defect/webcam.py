"""Snapshots from the webcam that OctoPrint already has."""

from __future__ import annotations

import base64
import threading
from dataclasses import asdict
from typing import Any

import requests
from octoprint.webcams import get_snapshot_webcam

from edgeinfer.errors import EdgeinferError
from edgeinfer.sources.mjpeg import one_picture
from edgeinfer.sources.view import Orientation
from edgeinfer.web import why_unreachable

_WHERE = "in OctoPrint's webcam settings"
_one_at_a_time = threading.Lock()


def orientation() -> Orientation:
    webcam = get_snapshot_webcam()
    if webcam is None:
        return Orientation()
    return Orientation(bool(webcam.config.flipH), bool(webcam.config.flipV), int(bool(webcam.config.rotate90)))


def snapshot() -> dict[str, Any]:
    webcam = get_snapshot_webcam()
    if webcam is None or not webcam.config.canSnapshot:
        raise EdgeinferError(f"there is no snapshot URL {_WHERE}")
    if not _one_at_a_time.acquire(timeout=2):  # or a camera that hangs would collect a thread for every frame
        raise EdgeinferError("the webcam does not answer")
    try:
        jpeg = one_picture(iter(webcam.providerPlugin.take_webcam_snapshot(webcam.config.name)), "the webcam")
    except EdgeinferError:
        raise
    except requests.exceptions.MissingSchema as error:
        raise EdgeinferError(f"the snapshot URL {_WHERE} must start with http://") from error
    except requests.HTTPError as error:
        raise EdgeinferError(
            f"the webcam answers HTTP {error.response.status_code}: check its URL and login {_WHERE}"
        ) from error
    except Exception as error:  # any plugin can provide a webcam, and its messages may quote a password
        raise EdgeinferError(f"cannot reach the webcam: {why_unreachable(error)}") from error
    finally:
        _one_at_a_time.release()
    return {"jpeg": base64.b64encode(jpeg).decode(), "orientation": asdict(orientation())}
