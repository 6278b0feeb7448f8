"""A minimal RTSP camera: JPEG over RTP (RFC 2435), interleaved on the TCP connection."""

import contextlib
import itertools
import socketserver
import struct
import threading
import time

from edgeinfer_export.demo.loopback import HOST

_SDP = f"v=0\r\no=- 0 0 IN IP4 {HOST}\r\ns=camera\r\nt=0 0\r\nm=video 0 RTP/AVP 26\r\na=control:track\r\n"


def _packets(jpeg, width, height):
    tables, at = b"", 2
    while jpeg[at + 1] != 0xDA:
        length = int.from_bytes(jpeg[at + 2 : at + 4])
        tables += jpeg[at + 5 : at + 2 + length] if jpeg[at + 1] == 0xDB else b""
        at += 2 + length
    scan = jpeg[at + 2 + int.from_bytes(jpeg[at + 2 : at + 4]) : -2]
    for offset in range(0, len(scan), 1300):
        header = struct.pack(">IBBBB", offset, 1, 255, width // 8, height // 8)
        quantization = struct.pack(">HH", 0, len(tables)) + tables if offset == 0 else b""
        yield header + quantization + scan[offset : offset + 1300], offset + 1300 >= len(scan)


@contextlib.contextmanager
def rtsp_camera(picture, width, height):
    """While picture() gives None, the connection stays open and silent."""

    class Handler(socketserver.StreamRequestHandler):
        def handle(self):
            with contextlib.suppress(OSError, IndexError):
                while self._answer() != "PLAY":
                    pass
                sequence = itertools.count()
                for tick in range(3000):
                    for payload, last in _packets(jpeg, width, height) if (jpeg := picture()) else ():
                        rtp = (
                            struct.pack(">BBHII", 0x80, 26 + 128 * last, next(sequence) % 65536, tick * 3600, 1)
                            + payload
                        )
                        self.wfile.write(struct.pack(">cBH", b"$", 0, len(rtp)) + rtp)
                    time.sleep(0.04)

        def _answer(self):
            lines = [line.decode().strip() for line in itertools.takewhile(bytes.strip, self.rfile)]
            method, body = lines[0].split()[0], _SDP * lines[0].startswith("DESCRIBE")
            headers = [line for line in lines if line.startswith("CSeq")] + [
                "Session: 1",
                f"Content-Length: {len(body)}",
            ]
            headers += ["Transport: RTP/AVP/TCP;unicast;interleaved=0-1"] * (method == "SETUP")
            self.wfile.write("\r\n".join(["RTSP/1.0 200 OK", *headers, "", body]).encode())
            return method

    with socketserver.ThreadingTCPServer((HOST, 0), Handler) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"rtsp://{HOST}:{server.server_address[1]}/live"
        finally:
            server.shutdown()
