import json
import subprocess
import sys
import threading

from edgeinfer_export.demo.loopback import wait_for


class Running:
    """A command that prints JSON, in a process of its own."""

    def __init__(self, *arguments, python=sys.executable, environment=None):
        command = [python, "-m", "edgeinfer", *map(str, arguments)]
        self.process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment)
        self.events = []
        threading.Thread(
            target=lambda: [self.events.append(json.loads(line)) for line in self.process.stdout], daemon=True
        ).start()

    def named(self, name):
        return [event for event in self.events if event["event"] == name]

    def wait(self, name, count=1):
        wait_for(f"{count} of {name}", lambda: len(self.named(name)) >= count or self.process.poll() is not None)
        return self.named(name)[count - 1]

    def wait_frames(self, more):
        self.wait("frame", len(self.named("frame")) + more)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.terminate()
        self.process.wait(30)


class Watching(Running):
    def __init__(self, *arguments, **options):
        super().__init__("watch", "--json", "--interval", 0.02, "--frame-seconds", 30, *arguments, **options)
