import contextlib
import json
import select
import socket
import ssl
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from edgeinfer_export.demo.loopback import HOST

from tests.support.programs import program


@contextlib.contextmanager
def http_server(answer, tls=None, keep_alive=False):
    """Serves GET and POST by calling answer(request), and yields its URL."""

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1" if keep_alive else "HTTP/1.0"
        disable_nagle_algorithm = True

        def do_GET(self):
            with contextlib.suppress(OSError):
                answer(self)

        do_POST = do_GET

        def reply(self, body=b"", status=200, **headers):
            self.send_response(status)
            for name, value in (headers | ({"Content_Length": len(body)} if keep_alive else {})).items():
                self.send_header(name.replace("_", "-"), value)
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer((HOST, 0), Handler) as server:
        server.socket.listen(512)  # a whole farm may call at once
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"http{'s' * bool(tls)}://{HOST}:{server.server_port}"
        finally:
            server.shutdown()


def private_tls(folder):
    """A new CA's file, and a server's context with that CA's certificate for loopback."""
    key = "-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"
    new = [program("openssl"), *f"req -x509 {key} -days 2".split()]
    for options in (
        "-subj /CN=authority -keyout ca.key -out ca.pem -addext keyUsage=critical,keyCertSign",
        f"-subj /CN=server -keyout key.pem -out server.pem -CA ca.pem -CAkey ca.key -addext subjectAltName=IP:{HOST}",
    ):
        subprocess.run([*new, *options.split()], cwd=folder, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(folder / "server.pem", folder / "key.pem")
    return folder / "ca.pem", context


@contextlib.contextmanager
def web_hook(status=lambda: 200):
    """Yields an Apprise URL, and the list of what it receives."""
    heard = []

    def answer(request):
        heard.append(json.loads(request.rfile.read(int(request.headers["Content-Length"]))))
        request.reply(status=status())

    with http_server(answer) as url:
        yield url.replace("http", "json") + "/hook", heard


class Cable:
    """A TCP link to a local port that can be pulled, so that one client loses a broker which others still reach."""

    def __init__(self, port):
        self.plugged = True
        self._listener = socket.create_server((HOST, 0))
        self.url = f"mqtt://{HOST}:{self._listener.getsockname()[1]}"
        threading.Thread(target=self._accept, args=(port,), daemon=True).start()

    def _accept(self, port):
        while True:
            threading.Thread(target=self._carry, args=(self._listener.accept()[0], port), daemon=True).start()

    def _carry(self, near, port):
        with near, contextlib.suppress(OSError), socket.create_connection((HOST, port)) as far:
            while self.plugged:
                for end in select.select([near, far], [], [], 0.02)[0]:
                    if not (data := end.recv(65536)):
                        return
                    (far if end is near else near).sendall(data)
