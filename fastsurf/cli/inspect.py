"""Plot a slice of a run's field, and what happens along one pixel's ray."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

import fastsurf
from fastsurf.cli import options
from fastsurf.errors import FastsurfError, need


def declare(parser: ArgumentParser) -> None:
    options.declare_run(parser)
    add = parser.add_argument
    add("--view", default="0", help="by number from 0, or by name")
    add(
        "--pixel",
        nargs=2,
        type=int,
        metavar=("COLUMN", "ROW"),
        help="default: the nearest to the middle with a surface",
    )
    add("--slice", metavar="AXIS=VALUE", help="as in z=12.5, in the scene's frame (default: the plane of the ray)")
    add("--out", type=Path, metavar="FILE", help=".png, .pdf or .svg (default: RUN/inspect.png)")


def run(arguments: Namespace) -> None:
    need("pictures", "Plotting", "matplotlib")
    from io import BytesIO

    from fastsurf.runs.files import write_atomically
    from fastsurf.runs.inspection import inspection
    from fastsurf.runs.shots import of_views

    trained = fastsurf.load_run(arguments.run)
    out = arguments.out or trained.folder / "inspect.png"
    if out.suffix.lower() not in (".png", ".pdf", ".svg"):
        raise FastsurfError(f"{out} should end in .png, .pdf or .svg.")
    figure = inspection(
        trained, of_views(trained, [arguments.view])[0], arguments.pixel, arguments.slice, arguments.device
    )
    figure.savefig(content := BytesIO(), format=out.suffix.lower()[1:])
    out.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(out, content.getvalue())
    print(f"Plot: {out}")
