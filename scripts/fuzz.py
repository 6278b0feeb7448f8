"""Fuzzes one parser with atheris: python -m scripts.fuzz PARSER [libFuzzer's options]

What it finds is written to the current folder. Fix it, and add the input to tests/faults/test_parsers.py.
"""

import os
import random
import re
import sys
import tempfile
from pathlib import Path

import atheris

os.environ["EDGEINFER_BACKEND"] = "numpy"
with atheris.instrument_imports(include=["edgeinfer"]):
    from tests.faults.parsers import PARSERS

VALUES = (
    b'1e999 NaN nan inf null [] [[]] {} true -1 0 0.5 1e30 "" "a" "~a" "\\u0000" "a://[" [1] ["x"] {% %} {#'.split()
)
VALUES += [b"9" * 9, b"9" * 400, b'"' + b"a" * 300 + b'"']


def mutated(data, most, seed):
    """Half the time a whole value is swapped, since changed bytes seldom leave JSON or TOML valid."""
    rng, values = random.Random(seed), list(re.finditer(rb'"[^"\n]*"|[\d.]+|null|\[[^][\n]*\]', data))
    if rng.random() < 0.5 or not values:
        return atheris.Mutate(data, most)
    old = rng.choice(values)
    return (data[: old.start()] + rng.choice([*VALUES, rng.choice(values)[0]]) + data[old.end() :])[:most]


parser = {function.__name__: function for function in PARSERS}[sys.argv[1]]
with tempfile.TemporaryDirectory() as corpus:
    for number, seed in enumerate(PARSERS[parser]):
        Path(corpus, str(number)).write_bytes(seed)
    atheris.Setup([sys.argv[0], corpus, "-timeout=5", "-max_len=4096", *sys.argv[2:]], parser, custom_mutator=mutated)
    atheris.Fuzz()
