"""What every scripted printer has: a job, the moves between its states, and a network that can fail."""

import contextlib
import select
import socket
import threading
import time
from dataclasses import dataclass

from edgeinfer_export.demo.loopback import HOST

_MOVES = {
    "pause": (("printing",), "pausing", "paused"),
    "resume": (("paused",), "resuming", "printing"),
    "cancel": (("printing", "paused", "starting"), "stopping", "stopped"),
}


def spawn(work, *arguments):
    def quietly():
        with contextlib.suppress(OSError):
            work(*arguments)

    threading.Thread(target=quietly, daemon=True).start()


def until(holds, seconds=60):
    deadline = time.monotonic() + seconds
    while not (value := holds()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.01)
    return value


@dataclass
class Job:
    number: int
    file: str
    layer: int = 12
    percent: int = 25
    seconds: int = 600


class Machine(contextlib.ExitStack):
    """`settings` is what its owner would give a watch. `obeyed` is each command that took effect, with its job."""

    def __init__(self):
        super().__init__()
        self.lock = threading.RLock()
        self.state, self.job, self.obeyed, self.commands = "idle", Job(0, "", 0, 0, 0), [], []
        self.nozzle, self.picture = (219.6, 220), lambda: b""
        self.is_slow, self.is_running = False, True
        self.before_answering = lambda: None
        self._move = None
        self.callback(setattr, self, "is_running", False)

    def changed(self):
        """A printer that pushes reports does so here."""

    def become(self, state):
        with self.lock:
            self.state = state
            self.changed()

    def start(self, file="part.gcode", state="printing", **progress):
        with self.lock:
            self.job = Job(self.job.number + 1, file, **progress)
            self.become(state)

    def next_job(self):
        """The same file again, as a farm would."""
        with self.lock:
            self.become("finished")
            self.start(self.job.file, layer=1, percent=1, seconds=30)

    def when_next_asked(self, happening):
        def once():
            self.before_answering = lambda: None
            happening()

        self.before_answering = once

    def obey(self, command, done=lambda: None):
        """Whether the state allows it. A slow machine stays on its way until `arrive`."""
        allowed, passing, end = _MOVES[command]
        with self.lock:
            if self.state not in allowed:
                return False
            self.obeyed.append((command, self.job.number))
            self._move = end, done
            self.become(passing)
            if not self.is_slow:
                self.arrive()
            return True

    def arrive(self):
        end, done = self._move
        self.become(end)
        done()

    def listen(self, serve):
        """Calls serve(connection) on a thread for each, and returns the port."""
        listener = self.enter_context(socket.create_server((HOST, 0)))
        self.callback(listener.shutdown, socket.SHUT_RDWR)

        def attend(connection):
            with connection:
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                serve(connection)

        def accept():
            while True:
                spawn(attend, listener.accept()[0])

        spawn(accept)
        return listener.getsockname()[1]

    def answer_datagrams(self, answer):
        udp = self.enter_context(socket.socket(socket.AF_INET, socket.SOCK_DGRAM))
        udp.bind((HOST, 0))

        def serve():
            while self.is_running:
                question, sender = udp.recvfrom(1024)
                if reply := answer(question):
                    udp.sendto(reply, sender)

        spawn(serve)
        return udp.getsockname()[1]


class Network:
    """The way to one of a printer's ports. While `is_down`, connections stay open and nothing is carried."""

    def __init__(self, machine, port, slots=99):
        self.slots, self.open, self.made, self.is_down = slots, [], 0, False
        self._far_port, self.port = port, machine.listen(self._carry)
        machine.callback(self.cut)

    def cut(self):
        for near in list(self.open):
            with contextlib.suppress(OSError):
                near.shutdown(socket.SHUT_RDWR)
        until(lambda: not self.open)

    def _carry(self, near):
        self.made += 1
        if len(self.open) >= self.slots:
            return
        with socket.create_connection((HOST, self._far_port)) as far:
            far.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self.open.append(near)
            try:
                while True:
                    for end in select.select([near, far], [], [])[0]:
                        if not (data := end.recv(65536)):
                            return
                        if not self.is_down:
                            (far if end is near else near).sendall(data)
            finally:
                self.open.remove(near)


class MjpegCamera:
    """As on the Centauri: a closed connection keeps its slot, and one without a slot gets headers and no frames."""

    def __init__(self, machine, slots):
        self._machine, self.slots, self.made, self.is_on = machine, slots, 0, True
        self.port = machine.listen(self._serve)

    def _serve(self, connection):
        connection.recv(4096)
        if not self.is_on:
            return
        self.made += 1
        connection.sendall(b"HTTP/1.1 200 OK\r\nContent-Type: multipart/x-mixed-replace; boundary=--foo\r\n\r\n")
        if self.made > self.slots:
            connection.recv(1)
            return
        while self._machine.is_running and self.is_on:
            jpeg = self._machine.picture()
            connection.sendall(b"--foo\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n" % len(jpeg) + jpeg)
            time.sleep(0.04)
