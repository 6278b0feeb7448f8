import re

from edgeinfer_export.demo.loopback import wait_for
from edgeinfer_export.demo.octoprint import VirtualOctoPrint, offline_config

QUICK = {"interval": 0.05, "frame_seconds": 30}


class PluginRig(VirtualOctoPrint):
    def __init__(self, folder, camera, plugin, adjust=lambda config: None, **options):
        config = offline_config(camera.url) | {"serial": {"log": True}}
        config["plugins"] |= {"edgeinfer": QUICK | plugin, "serial_connector": {"log": True}}
        adjust(config)
        self.camera = camera
        super().__init__(folder, config, **options)

    def until(self, what, holds):
        return wait_for(what, lambda: status if holds(status := self.plugin_status()) else None, 120)

    def ready(self):
        return self.until("the detector", lambda status: status["state"] != "unavailable")

    def configure(self, **settings):
        self.call("/api/settings", {"plugins": {"edgeinfer": settings}})

    def command(self, command):
        return self.call("/plugin/edgeinfer/command", {"command": command})

    def frames_pass(self, count):
        def latest(status):
            return (status.get("chart") or [[0]])[-1][0]

        start = latest(self.until("watching", lambda status: status["state"] not in ("idle", "unavailable")))
        self.until(f"{count} frames", lambda status: latest(status) >= start + 30 * count)

    def fail_and_pause(self, footage):
        self.frames_pass(5)
        self.camera.picture = footage.showing_failed()
        return self.until(
            "the pause", lambda status: status["state"] == "paused" and status["alerts"][0].get("outcome") == "paused"
        )

    def end_print(self):
        if self.state() != "Operational":
            self.call("/api/job", {"command": "cancel"})
        self.wait_for_state("Operational")
        self.until("idle", lambda status: status["state"] == "idle")

    def sent(self):
        """The lines that reached the virtual printer, from its serial log."""
        lines = re.findall(r"(?:Send:|>>>) (?:N\d+ )?([^*\n]+)", (self.folder / "logs/serial.log").read_text())
        return [line.strip() for line in lines if not line.startswith(("M105", "M110", "M27"))]
