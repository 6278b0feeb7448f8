"""Publishes a watch's events. See docs/mqtt.md for the topics.

All work happens on one thread of our own. So nothing here can delay the watch, and paho's callbacks only queue a
job: an exception in one of them would kill paho's network thread while it still claims to be connected.
"""

from __future__ import annotations

import json
import queue
import threading
from collections.abc import Callable
from typing import Any

from edgeinfer.errors import EdgeinferError, one_line
from edgeinfer.monitor.events import Event, Events
from edgeinfer.monitor.history import History
from edgeinfer.mqtt.broker import Broker, check_name, refusal
from edgeinfer.mqtt.discovery import BIRTH_TOPIC, discovery

MAX_COMMAND_BYTES = 1024
_ALERTS = ("defect", "paused", "cancelled", "pause_failed", "reminder")
_KEEPALIVE_SECONDS = 30


class Publisher:
    def __init__(
        self,
        broker: Broker,
        name: str,
        events: Events,
        history: History,
        *,
        home_assistant: bool = False,
        on_command: Callable[[str], object] | None = None,
    ) -> None:
        """Remote commands are off without `on_command`."""
        self._broker, self._events, self._history, self._on_command = broker, events, history, on_command
        self._prefix = f"edgeinfer/{check_name(name)}"
        self._retained: dict[str, str | bytes] = {}
        if home_assistant:
            topic, config = discovery(name, self._prefix, on_command is not None)
            self._retained[topic] = json.dumps(config)
        self._connected = False
        self._tried, self._delivered = threading.Event(), threading.Event()
        self._unacknowledged: dict[int, int | None] = {}  # paho's message id, and the alert's number in the history
        self._jobs: queue.SimpleQueue[tuple[Any, ...] | None] = queue.SimpleQueue()

        client = self._client = broker.client()
        client.will_set(f"{self._prefix}/availability", "offline", 1, True)
        client.reconnect_delay_set(1, 10)
        client.on_connect = lambda _client, _data, _flags, code, *_: self._later(self._greet, refusal(code))
        client.on_connect_fail = lambda *_: self._later(self._lose, "cannot be reached" + " over TLS" * broker.tls)
        client.on_disconnect = lambda *_: self._later(self._lose, "has dropped the connection")
        client.on_publish = lambda _client, _data, message_id, *_: self._later(self._acknowledge, message_id)
        client.on_message = lambda _client, _data, message: self._later(self._receive, message)
        self._later(self._resend)
        self._worker = threading.Thread(target=self._work, name="mqtt", daemon=True)
        self._worker.start()
        events.listeners.append(self._listen)
        client.connect_async(broker.host, broker.port, _KEEPALIVE_SECONDS)
        client.loop_start()

    def wait_for_first_attempt(self, seconds: float) -> None:
        """For replays, which could otherwise be over before a working broker has answered."""
        self._tried.wait(seconds)

    def close(self, seconds: float = 3.0) -> int:
        """Say goodbye, and return how many alerts the broker has not yet taken."""
        self._events.listeners.remove(self._listen)
        caught_up = threading.Event()
        self._later(self._say_goodbye, caught_up)
        caught_up.wait(seconds)
        self._delivered.wait(seconds)
        self._jobs.put(None)
        self._worker.join(seconds)
        self._client.disconnect()
        return sum(number is not None for number in self._unacknowledged.values())

    def _listen(self, event: Event, picture: bytes | None) -> None:
        self._later(self._publish, event, picture)

    def _later(self, *job: Any) -> None:
        self._jobs.put(job)

    def _work(self) -> None:
        while (job := self._jobs.get()) is not None:
            try:
                job[0](*job[1:])
            except Exception as error:
                self._events.problem("broker", f"cannot publish: {one_line(error)}")

    def _publish(self, event: Event, picture: bytes | None) -> None:
        if picture is not None:
            self._retain(f"{self._prefix}/image", picture)
        if event["event"] == "state":
            self._retain(
                f"{self._prefix}/state", json.dumps({key: value for key, value in event.items() if key != "event"})
            )
        elif event["event"] == "frame" and self._connected:
            self._client.publish(f"{self._prefix}/result", json.dumps(event))
        elif event["event"] in _ALERTS:
            payload, number = json.dumps(event), 0
            with self._events.reporting("history"):
                number = self._history.queue(payload)
            self._send(f"{self._prefix}/alert", payload, number)

    def _resend(self) -> None:
        self._delivered.set()
        for number, payload in self._history.unsent():
            self._send(f"{self._prefix}/alert", payload, number)

    def _send(self, topic: str, payload: str, number: int | None) -> None:
        """paho keeps a QoS 1 message until it is acknowledged; the history keeps an alert across our own restart."""
        self._delivered.clear()
        self._unacknowledged[self._client.publish(topic, payload, 1, retain=number is None).mid] = number

    def _acknowledge(self, message_id: int) -> None:
        if number := self._unacknowledged.pop(message_id, None):
            with self._events.reporting("history"):
                self._history.sent(number)
        if not self._unacknowledged:
            self._delivered.set()

    def _retain(self, topic: str, payload: str | bytes) -> None:
        self._retained[topic] = payload
        if self._connected:
            self._client.publish(topic, payload, retain=True)

    def _greet(self, refused: str | None) -> None:
        """After every connection, because the broker may have restarted and forgotten everything."""
        self._connected = refused is None
        self._events.problem("broker", refused and f"{self._broker} {refused}")
        if self._connected:
            self._client.subscribe([(BIRTH_TOPIC, 0), *([(f"{self._prefix}/command", 1)] if self._on_command else [])])
            self._retained[f"{self._prefix}/availability"] = "online"
            self._repeat_retained()
        self._tried.set()

    def _repeat_retained(self) -> None:
        for topic, payload in self._retained.items():
            self._client.publish(topic, payload, retain=True)

    def _lose(self, how: str) -> None:
        self._connected = False
        self._tried.set()
        if "broker" not in self._events.problems:
            self._events.problem("broker", f"{self._broker} {how}; alerts wait for it")

    def _say_goodbye(self, done: threading.Event) -> None:
        if self._connected:  # the last will is not sent on a clean disconnect
            self._send(f"{self._prefix}/availability", "offline", None)
        done.set()

    def _receive(self, message: Any) -> None:
        if message.retain or not message.payload:  # a retained command is an old one
            return
        if message.topic == BIRTH_TOPIC:
            if message.payload == b"online":
                self._repeat_retained()
        elif self._on_command is not None:
            threading.Thread(target=self._obey, args=(self._on_command, message.payload), daemon=True).start()

    def _obey(self, run: Callable[[str], object], payload: bytes) -> None:
        with self._events.reporting("command"):
            run(parse_command(payload))


def parse_command(payload: bytes) -> str:
    """A bare word, or JSON with a "command"."""
    if len(payload) > MAX_COMMAND_BYTES:
        raise EdgeinferError(f"a command is longer than the limit of {MAX_COMMAND_BYTES} bytes")
    text = payload.decode(errors="replace").strip()
    try:
        text = json.loads(text)["command"] if text.startswith("{") else text.strip('"')
        return text.strip().lower().replace("-", "_").replace(" ", "_")
    except (ValueError, KeyError, AttributeError, RecursionError) as error:
        raise EdgeinferError('a command must be a word, or JSON such as {"command": "mute"}') from error
