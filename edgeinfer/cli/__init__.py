"""The `edgeinfer` command. Each subcommand is a module with a docstring, `configure(parser)` and `run(args)`.

Those modules import what is heavy inside `run`, so that `--help` and `doctor` work where NumPy does not.
"""

from __future__ import annotations

import argparse
import ctypes
import importlib
import io
import os
import sys
from collections.abc import Sequence
from importlib.metadata import entry_points

from edgeinfer import __version__
from edgeinfer.errors import EdgeinferError, one_line
from edgeinfer.events import printable

_BUILT_IN = ("predict", "watch", "serve", "status", "control", "record", "teach", "doctor", "bench")
_M_ARENA_MAX = -8  # from malloc.h


def _parser(wanted: str | None) -> argparse.ArgumentParser:
    modules = {name: f"edgeinfer.cli.{name}" for name in _BUILT_IN}
    if wanted not in modules:
        modules |= {point.name: point.value for point in entry_points(group="edgeinfer.commands")}
    if wanted in modules:
        modules = {wanted: modules[wanted]}
    parser = argparse.ArgumentParser(prog="edgeinfer", description="Watch a 3D print and pause it when it fails.")
    parser.add_argument("--version", action="version", version=f"edgeinfer {__version__}")
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    for name, path in modules.items():
        module = importlib.import_module(path)
        # Without abbreviations, a new flag can never make an old command line ambiguous.
        command = commands.add_parser(name, help=module.__doc__, description=module.__doc__, allow_abbrev=False)
        module.configure(command)
        command.add_argument("--verbose", action="store_true", help="log what it is doing, on standard error")
        command.set_defaults(run=module.run)
    return parser


def _keep_one_heap() -> None:
    """glibc would give each thread a heap, and each would keep the working memory of a look."""
    os.environ.setdefault("MALLOC_ARENA_MAX", "1")  # read as a process starts, so only by our children
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(_M_ARENA_MAX, 1)


def main(argv: Sequence[str] | None = None) -> int:
    argv = list(sys.argv[1:] if argv is None else argv)
    args = _parser(argv[0] if argv else None).parse_args(argv)
    # One BLAS thread leaves the other cores to the printer. It must be set before NumPy loads.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if argv[0] in ("watch", "serve"):
        _keep_one_heap()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # for file names that the terminal cannot show
    if args.verbose:
        from edgeinfer.sinks.log import log_verbosely

        log_verbosely()
    try:
        return int(args.run(args))
    except EdgeinferError as error:
        message = str(error)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except OSError as error:
        message = f"{error.filename}: {one_line(error)}" if error.filename else one_line(error)
    except ImportError as error:
        message = f"a library does not load ({one_line(error)[:120]}): run `edgeinfer doctor`"
    except KeyboardInterrupt:
        return 130
    print(f"edgeinfer: {printable(message)}", file=sys.stderr)
    return 1
