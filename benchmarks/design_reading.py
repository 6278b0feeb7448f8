"""The time and memory that 200 MB of G-code take to read: python -m benchmarks.design_reading"""

import time

import numpy as np

from edgeinfer.design.reading import read_design


def wavy_vase():
    turn = np.linspace(0, 2 * np.pi, 2000)
    xy = 110 + (70 + 9 * np.sin(23 * turn)) * np.array([np.cos(turn), np.sin(turn)])
    layer = "".join(f"G1 X{x:.3f} Y{y:.3f} E.01234\n" for x, y in xy.T).encode()
    yield b"M83\nG1 F6000\n"
    for number in range(200 * 10**6 // len(layer) + 1):
        yield b"G1 Z%.2f\n" % (0.06 * number) + layer


def peak():
    """In MB. Unlike getrusage's figure, it does not begin at the parent process's."""
    with open("/proc/self/status") as status:
        return next(int(line.split()[1]) for line in status if line.startswith("VmHWM")) / 1024


before, began = peak(), time.process_time()
size = read_design(wavy_vase()).size
print(f"{size / 1e6:.0f} MB took {time.process_time() - began:.0f} s of CPU, and {peak() - before:.0f} MB more memory")
