"""Say what a scene holds, and draw its cameras and sphere."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

import fastsurf
from fastsurf.cli import options
from fastsurf.errors import FastsurfError


def declare(parser: ArgumentParser) -> None:
    parser.add_argument("scene", metavar="SCENE")
    options.declare_scene(parser)
    parser.add_argument("--out", type=Path, metavar="PNG", help="the picture (default: runs/SCENE-check.png)")


def run(arguments: Namespace) -> None:
    from io import BytesIO

    from fastsurf.cli.progress import print_summary, showing_progress
    from fastsurf.runs.files import write_atomically
    from fastsurf.scene.picture import scene_picture

    if arguments.out and arguments.out.suffix.lower() != ".png":
        raise FastsurfError(f"{arguments.out} should end in .png.")
    with showing_progress() as watch:
        scene = fastsurf.load_scene(arguments.scene, **options.scene_options(arguments), watch=watch)
    print_summary(scene.summary)
    out, picture = arguments.out or Path("runs", f"{Path(scene.settings.source).name}-check.png"), BytesIO()
    scene_picture(scene.photos).save(picture, "PNG")
    out.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(out, picture.getvalue())
    print(f"Picture: {out}")
