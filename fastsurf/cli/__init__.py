"""The command line. Each command parses, calls and prints, and imports torch only when it runs."""

import argparse
import sys
from collections.abc import Sequence
from importlib.metadata import version

from fastsurf.cli import bench, check, doctor, evaluate, mesh, train
from fastsurf.errors import FastsurfError

COMMANDS = {"train": train, "check": check, "mesh": mesh, "eval": evaluate, "bench": bench, "doctor": doctor}
INTERRUPTED = 130


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="fastsurf", description="Photographs of an object to a mesh, in minutes.")
    parser.add_argument("--version", action="version", version=version("fastsurf"))
    commands = parser.add_subparsers(dest="command", required=True)
    for name, command in COMMANDS.items():
        command.declare(
            commands.add_parser(name, help=command.__doc__, description=command.__doc__, allow_abbrev=False)
        )
    arguments = parser.parse_args(argv)
    try:
        COMMANDS[arguments.command].run(arguments)
    except (FastsurfError, OSError) as error:
        print(f"fastsurf: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("fastsurf: Stopped. `fastsurf train --resume RUN` carries a run on.", file=sys.stderr)
        return INTERRUPTED
    return 0
