import getpass
import socket
import subprocess

from edgeinfer_export.demo.broker import Subscriber
from edgeinfer_export.demo.loopback import HOST, free_port, wait_for

from edgeinfer.sinks.mqtt.broker import Broker
from tests.support.programs import program


class Mosquitto:
    """A real broker. `url` is open; `secure()` adds a listener with TLS and a password."""

    def __init__(self, folder):
        folder.mkdir()
        self.folder, self.port, self.process = folder, free_port(), None
        self.url = f"mqtt://{HOST}:{self.port}"
        self._lines = [
            f"user {getpass.getuser()}",
            "per_listener_settings true",
            f"listener {self.port} {HOST}",
            "allow_anonymous true",
        ]
        self._subscribers = []

    def secure(self, user, password):
        self.certificate, key, logins = (self.folder / name for name in ("broker.crt", "broker.key", "logins"))
        request = f"req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN=test -addext subjectAltName=IP:{HOST}".split()
        subprocess.run(
            [program("openssl"), *request, "-keyout", key, "-out", self.certificate], check=True, capture_output=True
        )
        subprocess.run(
            [program("mosquitto_passwd"), "-c", "-b", logins, user, password], check=True, capture_output=True
        )
        port = free_port()
        self._lines += [
            f"listener {port} {HOST}",
            f"certfile {self.certificate}",
            f"keyfile {key}",
            f"password_file {logins}",
        ]
        return f"{HOST}:{port}"

    def ask_for(self, user, password):
        """The URL of another listener, with a password and without TLS."""
        logins, port = self.folder / "plain-logins", free_port()
        subprocess.run(
            [program("mosquitto_passwd"), "-c", "-b", logins, user, password], check=True, capture_output=True
        )
        self._lines += [f"listener {port} {HOST}", f"password_file {logins}"]
        return f"mqtt://{HOST}:{port}"

    def persist(self):
        self._lines[2:2] = ["persistence true", f"persistence_location {self.folder}", "max_queued_messages 0"]
        return self

    def start(self):
        (self.folder / "mosquitto.conf").write_text("\n".join([*self._lines, ""]))
        self.process = subprocess.Popen(
            [program("mosquitto"), "-c", self.folder / "mosquitto.conf"], stderr=subprocess.DEVNULL
        )
        wait_for("Mosquitto", self._listens, 20)
        return self

    def _listens(self):
        with socket.socket() as probe:
            return probe.connect_ex((HOST, self.port)) == 0

    def subscriber(self):
        self._subscribers.append(Subscriber(Broker.parse(self.url)))
        return self._subscribers[-1]

    def kill(self):
        self.process.kill()
        self.process.wait()

    def stop(self):
        for subscriber in self._subscribers:
            subscriber.client.disconnect()
        if self.process:
            self.kill()
