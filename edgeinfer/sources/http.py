"""A camera on the web. Its answer shows whether the URL is a snapshot's or an MJPEG stream's."""

from __future__ import annotations

import os
import time
from collections.abc import Iterator

import requests

from edgeinfer.errors import EdgeinferError
from edgeinfer.sources import stream
from edgeinfer.sources.frames import Frame
from edgeinfer.sources.mjpeg import one_picture, split_jpegs
from edgeinfer.sources.stream import Frames, Stream
from edgeinfer.web import Endpoint, snapshot_seconds


class HttpCamera:
    def __init__(self, url: str, ca_file: str | os.PathLike[str] | None = None) -> None:
        self._endpoint = Endpoint(url, ca_file=ca_file)
        self._stream: Stream | None = None

    def newest(self) -> Frame:
        if self._stream is not None:
            return self._stream.newest()
        asked_at, response = time.monotonic(), self._open()
        if response.headers.get("Content-Type", "").lower().startswith("multipart/"):
            opened = [response]
            self._stream = Stream(lambda: self._frames(opened.pop() if opened else None), self._endpoint.shown)
            return self._stream.newest()
        with response:
            # It then sends a card, a picture of the owner's choosing, or the last frame that it had.
            if response.headers.get("X-UStreamer-Online") == "false":
                raise EdgeinferError(f"the streamer at {self._endpoint.shown} has lost its camera")
            return Frame(one_picture(self._endpoint.chunks(response), self._endpoint.shown, asked_at))

    def close(self) -> None:
        if self._stream is not None:
            self._stream.close()
        self._endpoint.close()

    def _frames(self, response: requests.Response | None) -> Frames:
        with response or self._open() as opened:
            deadline = time.monotonic() + (patience := stream.first_frame_seconds())

            def chunks() -> Iterator[bytes]:
                for chunk in self._endpoint.chunks(opened):
                    if time.monotonic() > deadline:  # or a drip would hold this thread for ever
                        raise EdgeinferError(f"{self._endpoint.shown} sent no frame for {patience:g} s")
                    yield chunk

            for jpeg in split_jpegs(chunks()):
                deadline = time.monotonic() + (patience := stream.STALL_SECONDS)
                yield Frame(jpeg)

    def _open(self) -> requests.Response:
        response = self._endpoint.open(timeout=snapshot_seconds())
        if response.status_code != 200:
            response.close()
            hint = ": put the login in the URL, as http://user:password@host/" if response.status_code == 401 else ""
            raise EdgeinferError(f"{self._endpoint.shown} answers HTTP {response.status_code}{hint}")
        return response
