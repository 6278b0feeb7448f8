"""The broker inside a printer, played by Mosquitto, and the firmware's own line to it."""

import getpass
import json
import socket
import subprocess
import threading

import paho.mqtt.client as paho
from edgeinfer_export.demo.loopback import HOST, free_port

from tests.support.printers.machine import until
from tests.support.programs import program


class InnerBroker:
    def __init__(self, machine, folder, user, password, topics, hear, tls=()):
        folder.mkdir(parents=True, exist_ok=True)
        self.port, inside = free_port(), free_port()
        subprocess.run([program("mosquitto_passwd"), "-c", "-b", folder / "logins", user, password], check=True)
        lines = [f"user {getpass.getuser()}", "per_listener_settings true", "set_tcp_nodelay true"]
        lines += [f"listener {self.port} {HOST}", f"password_file {folder / 'logins'}"]
        lines += [f"{name} {file}" for name, file in zip(("certfile", "keyfile"), tls, strict=False)]
        lines += [f"listener {inside} {HOST}", "allow_anonymous true", ""]
        (folder / "broker.conf").write_text("\n".join(lines))
        process = subprocess.Popen([program("mosquitto"), "-c", folder / "broker.conf"], stderr=subprocess.DEVNULL)
        machine.callback(process.wait)
        machine.callback(process.kill)
        until(lambda: _listens(inside))

        subscribed = threading.Event()
        self._client = paho.Client(paho.CallbackAPIVersion.VERSION2, reconnect_on_failure=False)
        self._client.on_subscribe = lambda *_: subscribed.set()
        self._client.on_message = lambda _, __, message: hear(message.topic, json.loads(message.payload))
        self._client.connect(HOST, inside)
        self._client.socket().setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._client.subscribe([(topic, 0) for topic in topics])
        self._client.loop_start()
        machine.callback(self._client.disconnect)
        assert subscribed.wait(60)

    def publish(self, topic, message):
        self._client.publish(topic, message if isinstance(message, bytes) else json.dumps(message))


def _listens(port):
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0


def difference(old, new):
    return {
        key: difference(old[key], value) if isinstance(value, dict) and key in old else value
        for key, value in new.items()
        if old.get(key) != value
    }
