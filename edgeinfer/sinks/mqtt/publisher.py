"""Publishes a watch's events. See docs/mqtt.md for the topics.

The network is touched on one thread of our own. So the broker cannot delay the watch, and paho's callbacks only queue
a job: an exception in one of them would kill paho's network thread while it still claims to be connected.
"""

from __future__ import annotations

import json
import queue
import socket
import threading
import time
from collections.abc import Callable
from typing import Any

from edgeinfer.errors import EdgeinferError, one_line
from edgeinfer.events import Event, Events
from edgeinfer.sinks.mqtt.broker import Broker, check_name, refusal
from edgeinfer.sinks.mqtt.commands import MAX_COMMAND_BYTES, RemoteCommands
from edgeinfer.sinks.mqtt.discovery import BIRTH_TOPIC, discovery
from edgeinfer.sinks.mqtt.heartbeats import Claimant
from edgeinfer.store import Store

_ALERTS = ("defect", "paused", "cancelled", "pause_failed", "reminder")
_KEEPALIVE_SECONDS = 30
_IN_FLIGHT = 20  # the rest waits on disk


class Publisher:
    def __init__(
        self,
        broker: Broker,
        name: str,
        events: Events,
        store: Store,
        *,
        host: str = "",
        home_assistant: bool = False,
        lab: bool = False,
        on_command: Callable[[str], object] | None = None,
    ) -> None:
        """Remote commands are off without `on_command`."""
        self._broker, self._events, self._store = broker, events, store
        self._prefix = prefix = f"edgeinfer/{check_name(name)}"
        self._claimant = Claimant(prefix, host or socket.gethostname(), store.place)
        self._retained: dict[str, str | bytes] = {}
        if home_assistant:
            topic, config = discovery(name, prefix, on_command is not None, lab)
            self._retained[topic] = json.dumps(config)
        self._connected = self._leaving = False
        self._tried, self._progress = threading.Event(), threading.Event()
        self._unacknowledged: dict[int, int | None] = {}  # paho's message id, and the message's number in the store
        self._taken = 0
        self._jobs: queue.SimpleQueue[tuple[Any, ...] | None] = queue.SimpleQueue()

        client = self._client = broker.client()
        self._commands = on_command and RemoteCommands(on_command, events)
        client.will_set(f"{prefix}/availability", "offline", 1, True)
        client.reconnect_delay_set(1, 10)
        client.on_connect = lambda _client, _data, _flags, code, *_: self._later(self._greet, refusal(code))
        client.on_connect_fail = lambda *_: self._later(self._lose, "cannot be reached" + " over TLS" * broker.tls)
        client.on_disconnect = lambda *_: self._later(self._lose, "has dropped the connection")
        client.on_publish = lambda _client, _data, message_id, *_: self._later(self._acknowledge, message_id)
        client.on_message = lambda _client, _data, message: self._later(
            self._receive, message.topic, message.payload[: MAX_COMMAND_BYTES + 1], bool(message.retain)
        )
        self._worker = threading.Thread(target=self._work, name="mqtt", daemon=True)
        self._worker.start()
        events.listeners.insert(0, self._listen)  # so that an alert is on disk before anyone else hears of it
        client.connect_async(broker.host, broker.port, _KEEPALIVE_SECONDS)
        client.loop_start()

    def wait_for_first_attempt(self, seconds: float) -> None:
        """For replays, which could otherwise be over before a working broker has answered."""
        self._tried.wait(seconds)

    def close(self, seconds: float = 3.0) -> int:
        """Say goodbye, and return how many messages the broker has not yet taken."""
        self._events.listeners.remove(self._listen)
        self._finish(self._pump, self._owed, seconds)
        self._finish(self._say_goodbye, lambda: self._connected and self._unacknowledged, seconds)
        self._jobs.put(None)
        self._worker.join(seconds)
        self._client.disconnect()
        return self._owed()

    def _finish(self, job: Callable[[], None], left: Callable[[], object], seconds: float) -> None:
        """Waits for as long as the broker keeps taking messages."""
        done = threading.Event()
        self._later(job)
        self._later(done.set)
        done.wait(seconds)
        while left() and self._progress.wait(seconds):
            self._progress.clear()

    def _owed(self) -> int:
        try:
            stored = self._store.count_unsent(self._taken)
        except EdgeinferError:
            stored = 0
        return stored + sum(number is not None for number in list(self._unacknowledged.values()))

    def _listen(self, event: Event, picture: bytes | None) -> None:
        if event["event"] in _ALERTS:
            try:
                self._store.queue("alert", json.dumps(event))
            except EdgeinferError as error:  # a full disk: paho keeps it in memory
                self._later(self._send, "alert", json.dumps(event), 0)
                self._events.problem("history", str(error))
        self._later(self._publish, event, picture)

    def _later(self, *job: Any) -> None:
        self._jobs.put(job)

    def _work(self) -> None:
        while True:
            wait = self._claimant.due - time.monotonic() if self._connected and not self._leaving else None
            try:
                if (job := (self._claim,) if wait is not None and wait <= 0 else self._jobs.get(timeout=wait)) is None:
                    return
                job[0](*job[1:])
            except queue.Empty:
                pass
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
        elif event["event"] in (*_ALERTS, "result"):
            self._pump()

    def _pump(self) -> None:
        if self._connected and (room := _IN_FLIGHT - len(self._unacknowledged)) > 0:
            for number, topic, payload in self._store.unsent(self._taken, room):
                self._send(topic, payload, number)
                self._taken = number

    def _send(self, topic: str, payload: str, number: int | None) -> None:
        """paho keeps a QoS 1 message until it is acknowledged; the store keeps it across our own restart."""
        sent = self._client.publish(f"{self._prefix}/{topic}", payload, 1, retain=number is None)
        self._unacknowledged[sent.mid] = number

    def _acknowledge(self, message_id: int) -> None:
        if message_id in self._unacknowledged:
            if number := self._unacknowledged[message_id]:
                with self._events.reporting("history"):
                    self._store.sent(number)
            del self._unacknowledged[message_id]
            self._pump()
            self._progress.set()

    def _retain(self, topic: str, payload: str | bytes) -> None:
        self._retained[topic] = payload
        if self._connected:
            self._client.publish(topic, payload, retain=True)

    def _greet(self, refused: str | None) -> None:
        """After every connection, because the broker may have restarted and forgotten everything."""
        self._connected = refused is None
        self._events.problem("broker", refused and f"{self._broker} {refused}")
        if self._connected:
            ours = ["availability", "hosts/+", "roll-call", *["command"] * bool(self._commands)]
            self._client.subscribe([(BIRTH_TOPIC, 0), *((f"{self._prefix}/{topic}", 1) for topic in ours)])
            self._retained[f"{self._prefix}/availability"] = "online"
            self._claim()
            self._repeat_retained()
            self._pump()
        self._tried.set()

    def _claim(self) -> None:
        for topic, payload in self._claimant.messages(time.monotonic()):
            self._client.publish(topic, payload, retain=True)
        rivals = " and ".join(self._claimant.rivals)
        clash = f"{rivals} also publishes to {self._prefix}: give each watch its own name"
        self._events.problem("name", clash if rivals else None)

    def _repeat_retained(self) -> None:
        for topic, payload in self._retained.items():
            self._client.publish(topic, payload, retain=True)

    def _lose(self, how: str) -> None:
        self._connected = False
        self._tried.set()
        if "broker" not in self._events.problems:
            self._events.problem("broker", f"{self._broker} {how}; alerts and results wait for it")

    def _say_goodbye(self) -> None:
        self._leaving = True
        if self._connected:  # the last will is not sent on a clean disconnect
            self._client.publish(self._claimant.topic, "", retain=True)
            self._send("availability", "offline", None)

    def _receive(self, topic: str, payload: bytes, retained: bool) -> None:
        kind = topic.removeprefix(f"{self._prefix}/")
        if kind.startswith("hosts/"):
            self._claimant.hear(topic, payload, retained, time.monotonic())
        elif retained or self._leaving:  # a retained command is an old one
            return
        elif kind == "roll-call":
            self._claimant.hurry()
        # The will of a connection that died, ours before a power cut or a rival's, can arrive while we are here.
        elif (kind, payload) in ((BIRTH_TOPIC, b"online"), ("availability", b"offline")):
            self._claimant.hurry()
            self._repeat_retained()
        elif kind == "command" and payload and self._commands:
            self._commands.receive(payload)
