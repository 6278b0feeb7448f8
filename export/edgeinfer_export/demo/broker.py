"""An embedded MQTT broker, and a subscriber that keeps what it hears."""

from __future__ import annotations

import asyncio
import json
import logging
import threading
import warnings
from typing import Any

from edgeinfer.sinks.mqtt.broker import Broker
from edgeinfer_export.demo.loopback import HOST, free_port, wait_for


def start_broker() -> str:
    """Runs amqtt until the process ends, and returns its URL."""
    with warnings.catch_warnings(action="ignore"):
        from amqtt.broker import Broker as Server

    for name in ("amqtt", "transitions", "asyncio"):
        logging.getLogger(name).setLevel(logging.CRITICAL)
    address = f"{HOST}:{free_port()}"
    config = {
        "listeners": {"default": {"type": "tcp", "bind": address}},
        "sys_interval": 0,
        "auth": {"allow-anonymous": True, "plugins": ["auth_anonymous"]},
        "topic-check": {"enabled": False},
    }

    async def start() -> None:
        await Server(config).start()

    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="broker", daemon=True).start()
    asyncio.run_coroutine_threadsafe(start(), loop).result(30)
    return f"mqtt://{address}"


class Subscriber:
    def __init__(self, broker: Broker) -> None:
        self.messages: list[Any] = []
        subscribed = threading.Event()
        self.client = broker.client()
        self.client.reconnect_delay_set(1, 1)
        self.client.on_connect = lambda client, *_: client.subscribe("#", 1)
        self.client.on_subscribe = lambda *_: subscribed.set()
        self.client.on_message = lambda _client, _data, message: self.messages.append(message)
        self.client.connect_async(broker.host, broker.port)
        self.client.loop_start()
        wait_for("the broker", subscribed.is_set, 20)

    def payloads(self, topic_ending: str) -> list[bytes]:
        return [message.payload for message in list(self.messages) if message.topic.endswith(topic_ending)]

    def alerts(self, event: str) -> list[dict[str, Any]]:
        return [alert for alert in map(json.loads, self.payloads("/alert")) if alert["event"] == event]

    def close(self) -> None:
        self.client.disconnect()
        self.client.loop_stop()
