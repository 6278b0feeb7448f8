"""The dashboard served alone. Waitress holds each request and answer in a buffer, so no browser keeps a thread."""

from __future__ import annotations

import contextlib
import ipaddress
import logging
import socket
import threading
from collections.abc import Iterator
from datetime import timedelta
from typing import Any
from urllib.parse import urlsplit

import flask
import ifaddr
from waitress import wasyncore
from waitress.server import create_server

from edgeinfer.dashboard import routes
from edgeinfer.dashboard.access import Access, url_of
from edgeinfer.dashboard.local import FarmDeployment, LocalDeployment, SingleDeployment, WatchApis
from edgeinfer.dashboard.login import LOGIN_DAYS, OpenLogins, PasswordLogin, session_key
from edgeinfer.dashboard.table import MAX_BODY_BYTES
from edgeinfer.errors import EdgeinferError, one_line
from edgeinfer.farm.running import RunningFarm
from edgeinfer.watch.control import default_folder

MOST_CONNECTIONS, IDLE_SECONDS = 100, 20
_THREADS = 8


def application(deployment: LocalDeployment, access: Access, port: int) -> flask.Flask:
    def allowed_names() -> Iterator[str]:
        yield from (access.host, *access.names)
        yield from (
            urlsplit(api.watch.spec.page_url).hostname or "" for api in deployment.apis() if api.watch.spec.page_url
        )

    folder = default_folder("dashboard")
    key = session_key(folder.with_suffix(".key"), access.passwords.values()) if access.passwords else b""
    login = PasswordLogin(access.passwords, allowed_names, OpenLogins(folder.with_suffix(".logins"), key))
    app = flask.Flask(__name__, static_folder=None)
    app.config.update(
        SECRET_KEY=key or None,
        SESSION_COOKIE_NAME=f"edgeinfer_{port}",
        SESSION_COOKIE_SAMESITE="Lax",
        SESSION_REFRESH_EACH_REQUEST=False,
        PERMANENT_SESSION_LIFETIME=timedelta(days=LOGIN_DAYS),
    )
    app.before_request(login.check_host)
    if access.passwords:
        app.add_url_rule("/api/login", view_func=login.log_in, methods=["POST"], provide_automatic_options=False)
    routes.mount(blueprint := flask.Blueprint("dashboard", __name__), deployment, login)
    app.register_blueprint(blueprint)
    return app


def address_to_open(host: str) -> str:
    """0.0.0.0 and :: stand for all of this machine's addresses, and a browser needs one of them."""
    if host not in ("0.0.0.0", "::"):
        return host
    listed = (one for adapter in ifaddr.get_adapters() for one in adapter.ips if one.is_IPv6 == (host == "::"))
    own = (ipaddress.ip_address(one.ip if isinstance(one.ip, str) else one.ip[0]) for one in listed)
    reachable = (str(address) for address in own if not (address.is_loopback or address.is_link_local))
    return next(reachable, "::1" if host == "::" else "127.0.0.1")


class Server:
    """It takes its port at once, so that one which is in use ends the command before any watch starts."""

    def __init__(self, access: Access) -> None:
        self._access = access
        try:
            family = socket.AF_INET6 if ":" in access.host else socket.AF_INET
            self._socket = socket.create_server((access.host, access.port), family=family)
        except (OSError, UnicodeError) as error:
            raise EdgeinferError(
                f"cannot listen at {access.host}:{access.port} ({one_line(error).partition(' (')[0].lower()}): "
                "choose another address with --listen"
            ) from error
        self.port = self._socket.getsockname()[1]
        self.url = url_of(address_to_open(access.host), self.port)
        self._server: Any = None
        self._connections: dict[int, Any] = {}
        self._apis = WatchApis()
        self.attach = self._apis.attach

    def start(self, farm: RunningFarm | None) -> None:
        """Once the watches are attached. Without a farm, there is one."""
        deployment = FarmDeployment(self._apis, farm) if farm else SingleDeployment(self._apis)
        logging.getLogger("waitress").setLevel(logging.ERROR)  # it warns whenever a request has to queue
        self.app = application(deployment, self._access, self.port)
        self._server = create_server(
            self.app,
            self._connections,
            sockets=[self._socket],
            threads=_THREADS,
            connection_limit=MOST_CONNECTIONS,
            channel_timeout=IDLE_SECONDS,
            cleanup_interval=5,
            asyncore_loop_timeout=5,
            max_request_body_size=MAX_BODY_BYTES,
            max_request_header_size=32 * 1024,
            asyncore_use_poll=True,  # a farm's descriptors run past what select() takes
            clear_untrusted_proxy_headers=False,  # the login wants to know of a proxy
            ident="edgeinfer",
        )
        self._thread = threading.Thread(target=self._server.run, name="dashboard", daemon=True)
        self._thread.start()

    def close(self) -> None:
        if self._server is not None:
            with contextlib.suppress(OSError):
                self._server.trigger.pull_trigger(lambda: wasyncore.close_all(self._connections))
            self._thread.join(2)
            self._server.task_dispatcher.shutdown(timeout=0.5)
            self._server = None
        self._socket.close()
