import re
from dataclasses import dataclass, field


@dataclass
class Marlin:
    """What a printer makes of G-code, written apart from the product's own tracker so as to check it."""

    at: dict = field(default_factory=lambda: dict.fromkeys("XYZE", 0.0))
    fed: float = 0.0  # filament really moved, whatever G92 says
    feed_rate: float = 0.0
    relative: bool = False
    relative_e: bool = False
    target: float = 0.0
    is_hot: bool = False
    highest: float = 0.0
    moved_cold: bool = False
    e_mode: str = "last"  # or "either" of G91 and M83, as on Klipper, or "own", as on an MK3
    m83: bool = False

    def run(self, lines):
        for line in lines:
            command, *rest = line.split()
            words = {word[0]: float(word[1:]) for word in rest if re.fullmatch(r"[A-Z]-?[\d.]+", word)}
            if command == "G1":
                self._move(words)
            elif command == "G92":
                self.at |= words
            elif command in ("G90", "G91"):
                self.relative = self.relative_e = command == "G91"
            elif command in ("M82", "M83"):
                self.m83 = self.relative_e = command == "M83"
            elif command in ("M104", "M109"):
                self.target = words["S"]
                self.is_hot = self.target > 0 and (self.is_hot or command == "M109")
            if self.e_mode != "last":
                self.relative_e = self.m83 or (self.relative and self.e_mode == "either")
        return self

    def _move(self, words):
        self.feed_rate = words.pop("F", self.feed_rate)
        self.moved_cold |= bool(words) and not self.is_hot
        for axis, value in words.items():
            goal = value + self.at[axis] * (self.relative_e if axis == "E" else self.relative)
            self.fed += (goal - self.at[axis]) * (axis == "E")
            self.at[axis] = goal
        self.highest = max(self.highest, self.at["Z"])

    def state(self):
        numbers = [*self.at.values(), self.fed, self.feed_rate, self.target]
        return [round(number, 3) + 0.0 for number in numbers], self.relative, self.relative_e
