"""One connection to the broker inside a printer, under paho-mqtt 1.6 or 2. It is never made again, nor replayed."""

from __future__ import annotations

import json
import socket
import ssl
import time
from typing import Any

import paho.mqtt.client as paho

from edgeinfer.errors import EdgeinferError
from edgeinfer.printers import linked
from edgeinfer.printers.reports import Report, parsed, table

_BAD_LOGIN = (4, 5, 134, 135)  # as paho 1 and paho 2 number it


class MqttLink:
    def __init__(self, client_id: str, user: str, password: str, tls: ssl.SSLContext | None = None) -> None:
        version = [paho.CallbackAPIVersion.VERSION2] if hasattr(paho, "CallbackAPIVersion") else []
        self._client: Any = paho.Client(*version, client_id=client_id, reconnect_on_failure=False)  # type: ignore[arg-type,misc]
        self._client.username_pw_set(user, password)
        self._client.max_inflight_messages_set(0)  # no command may queue behind one that was never acknowledged
        if tls:
            self._client.tls_set_context(tls)
        messages: list[tuple[str, Report]] = []
        codes: list[Any] = []
        self._messages, self._codes = messages, codes
        self._client.on_connect = lambda _, __, ___, code, *____: codes.append(getattr(code, "value", code))
        self._client.on_message = lambda _, __, one: messages.append((one.topic, table(parsed(one.payload))))

    def open(self, host: str, port: int, topics: list[str], bad_login: str) -> MqttLink:
        try:
            self._client.connect(host, port)
            self._socket().setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            deadline = time.monotonic() + linked.ANSWER_SECONDS
            while not self._codes:
                if (left := deadline - time.monotonic()) <= 0:
                    raise TimeoutError
                self.receive(left)
            for topic in topics:
                self._client.subscribe(topic)
        except OSError as error:
            self.close(politely=False)
            if self._codes and self._codes[0] in _BAD_LOGIN:
                raise EdgeinferError(bad_login) from error
            raise
        return self

    def send(self, topic: str, message: Report) -> None:
        # Bambu's printers take `print` commands at QoS 1.
        if self._client.publish(topic, json.dumps(message), qos=int("print" in message)).rc:
            raise ConnectionError

    def receive(self, seconds: float) -> list[tuple[str, Report]] | None:
        connection = self._socket()
        is_decrypted = isinstance(connection, ssl.SSLSocket) and connection.pending()
        came = is_decrypted or linked.is_readable(connection, seconds)
        try:
            failed = (came and self._client.loop_read()) or self._client.loop_write() or self._client.loop_misc()
        except Exception as error:  # paho trips over what is not MQTT in many ways
            raise ConnectionError from error
        if failed:
            raise ConnectionError
        messages, self._messages[:] = list(self._messages), []
        return messages if came else None

    def close(self, politely: bool) -> None:
        if (connection := self._client.socket()) is not None:
            if politely:
                self._client.disconnect()
            else:
                linked.discard_unsent(connection)
            connection.close()

    def _socket(self) -> socket.socket:
        connection: socket.socket | None = self._client.socket()
        if connection is None:
            raise ConnectionError
        return connection
