"""Where the include line goes in a printer.cfg, as owners really save one."""

import random

from edgeinfer.printers.moonraker_include import with_include

LINE = b"[include edgeinfer.cfg]"
OWN = [b"[include mainsail.cfg]", b"[gcode_macro A]", b"gcode:", b"  G28", b"", b"# 60 \xb0C", b"#" + LINE]
SAVED = [b"#*# <---------------------- SAVE_CONFIG ---------------------->", b"#*#", b"#*# [probe]"]


def test_it_comes_once_and_last_and_no_other_line_changes():
    rng = random.Random(0)
    for _ in range(300):
        own, saved = rng.choices([*OWN, LINE, LINE + b"  # mine"], k=rng.randrange(1, 9)), rng.choice([[], SAVED])
        newline = rng.choice([b"\n", b"\r\n"])
        edited = with_include(newline.join([b"[mcu]", *own, *saved]) + rng.choice([b"", newline]))
        kept = [line for line in own if line and not line.startswith(LINE)]
        assert list(filter(None, edited.split(newline))) == [b"[mcu]", *kept, LINE, *saved]
        assert with_include(edited) == edited
