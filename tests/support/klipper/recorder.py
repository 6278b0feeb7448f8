"""A Klipper extra, [recorder]. It paces a job, and records what the machine is made to do.

With no board, moves and heating take no time. TICK is a line that takes a moment, or lasts for as long as a test likes.
"""

import math


class Recorder:
    def __init__(self, config):
        self.printer = config.get_printer()
        self.reactor = self.printer.get_reactor()
        self.path, self.targets = [], []
        self.switches = {"stall": False, "hurry": False}
        self.stalled = False
        self.printer.register_event_handler("klippy:connect", self._attach)
        self.printer.lookup_object("gcode").register_command("TICK", self._tick)
        self.printer.lookup_object("webhooks").register_endpoint("recorder", self._request)

    def _attach(self):
        toolhead = self.printer.lookup_object("toolhead")
        move = toolhead.move

        def recorded(position, speed):
            move(position, speed)
            self.path.append(list(position[:4]))

        toolhead.move = recorded
        for name, heater in self.printer.lookup_object("heaters").heaters.items():
            self._attach_heater(name, heater)
        self._sensor().filament_present = True

    def _attach_heater(self, name, heater):
        set_temp = heater.set_temp

        def recorded(degrees):
            if degrees != heater.target_temp:
                self.targets.append([name, degrees])
            set_temp(degrees)
            heater.smoothed_temp = heater.last_temp = max(degrees, 22.0)
            heater.last_temp_time = math.inf

        heater.set_temp = recorded

    def _sensor(self):
        return self.printer.lookup_object("filament_switch_sensor runout").runout_helper

    def _tick(self, _command):
        if not self.switches["hurry"]:
            self.reactor.pause(self.reactor.monotonic() + 0.02)
        while self.switches["stall"] and not self.printer.is_shutdown():
            self.stalled = True
            self.reactor.pause(self.reactor.monotonic() + 0.02)
        self.stalled = False

    def _request(self, request):
        """Needs no turn at the G-code lock."""
        self.switches = {name: request.get(name, value) for name, value in self.switches.items()}
        if request.get("clear", False):
            self.path, self.targets = [], []
        if (cold := request.get("cold", None)) is not None:
            self.printer.lookup_object("extruder").get_heater().can_extrude = not cold
        if (filament := request.get("filament", None)) is not None:
            self._sensor().min_event_systime = 0
            self._sensor().note_filament_present(self.reactor.monotonic(), filament)
        request.send(
            {
                "path": self.path,
                "targets": self.targets,
                "stalled": self.stalled,
                "waiting": len(self.printer.lookup_object("gcode").get_mutex().queue),
                "idle_timeout": self.printer.lookup_object("idle_timeout").idle_timeout,
            }
        )


def load_config(config):
    return Recorder(config)
