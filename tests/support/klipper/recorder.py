"""A Klipper extra, [recorder]. It paces a job, and records what the machine is made to do.

With no board, moves and heating take no time. TICK is a line that takes a moment, or lasts for as long as a test likes.
With `lag`, a nozzle gets hotter only when something waits for it. `wait` moves the idle timeout's clock on.
"""

import math


class Recorder:
    def __init__(self, config):
        self.printer = config.get_printer()
        self.reactor = self.printer.get_reactor()
        self.path, self.targets, self.heat = [], [], []
        self.switches = {"stall": False, "hurry": False, "lag": False}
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
            self.heat.append(toolhead.get_extruder().get_heater().smoothed_temp)

        toolhead.move = recorded
        # With no board, Klipper's clock stands still, and the head would never be said to have arrived.
        self.printer.lookup_object("motion_report").get_status = lambda _: {"live_position": toolhead.get_position()}
        for name, heater in self.printer.lookup_object("heaters").heaters.items():
            self._attach_heater(name, heater)
        self._sensor().filament_present = True
        heaters, gcode = self.printer.lookup_object("heaters"), self.printer.lookup_object("gcode")
        heaters._wait_for_temperature = self._reach_target
        check = gcode.register_command("TEMPERATURE_WAIT", None)

        def wait(command):
            check(command)
            self._reach_target(heater := heaters.heaters[command.get("SENSOR")])
            if not command.get_float("MINIMUM", 0) <= heater.smoothed_temp <= command.get_float("MAXIMUM", math.inf):
                raise command.error("this wait would never end")

        gcode.register_command("TEMPERATURE_WAIT", wait)

    def _attach_heater(self, name, heater):
        set_temp = heater.set_temp

        def recorded(degrees):
            if degrees != heater.target_temp:
                self.targets.append([name, degrees])
            set_temp(degrees)
            if not (self.switches["lag"] and name != "heater_bed" and degrees > heater.smoothed_temp):
                self._reach_target(heater)

        heater.set_temp = recorded

    def _reach_target(self, heater):
        heater.smoothed_temp = heater.last_temp = max(heater.target_temp, 22.0)
        heater.last_temp_time = math.inf
        if self.switches["lag"]:
            heater.can_extrude = heater.smoothed_temp >= 170

    def _wait(self, seconds):
        toolhead, idling = self.printer.lookup_object("toolhead"), self.printer.lookup_object("idle_timeout")
        toolhead.flush_step_generation()
        now = max(toolhead.print_time, toolhead.mcu.estimated_print_time(0)) + seconds
        toolhead.mcu.estimated_print_time = lambda _: now
        for _ in ("Ready", "Idle"):
            if idling.state != "Idle":
                self.reactor.update_timer(idling.timeout_timer, idling.timeout_handler(self.reactor.monotonic()))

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
            self.path, self.targets, self.heat = [], [], []
        if seconds := request.get("wait", 0):
            self._wait(seconds)
        if (cold := request.get("cold", None)) is not None:
            self.printer.lookup_object("extruder").get_heater().can_extrude = not cold
        if (filament := request.get("filament", None)) is not None:
            self._sensor().min_event_systime = 0
            self._sensor().note_filament_present(self.reactor.monotonic(), filament)
        request.send(
            {
                "path": self.path,
                "targets": self.targets,
                "heat": self.heat,
                "stalled": self.stalled,
                "waiting": len(self.printer.lookup_object("gcode").get_mutex().queue),
                "idle_timeout": self.printer.lookup_object("idle_timeout").idle_timeout,
            }
        )


def load_config(config):
    return Recorder(config)
