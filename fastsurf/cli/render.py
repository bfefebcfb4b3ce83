"""Render a run's colour, depth and normals, or a turntable video."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

import fastsurf
from fastsurf.cli import options

TURNTABLE_FRAMES, TURNTABLE_SIDE = 120, 640


def declare(parser: ArgumentParser) -> None:
    options.declare_run(parser)
    which = parser.add_mutually_exclusive_group().add_argument
    which("--views", nargs="+", metavar="VIEW", help="the scene's, by number from 0 or by name (default: all)")
    which("--cameras", type=Path, metavar="FILE", help="a transforms.json, an IDR .npz or COLMAP's cameras file")
    which("--turntable", nargs="?", type=options.positive, const=TURNTABLE_FRAMES, metavar="FRAMES", help="as a video")
    add = parser.add_argument
    add("--surface", action="store_true", help="shade the surface point alone, which is quicker than the volume")
    add("--side", type=options.positive, metavar="N", help="pixels along the longer side (default: the camera's own)")
    add("--out", type=Path, help="a folder, or an .mp4 for the turntable (default: in RUN/renders)")


def run(arguments: Namespace) -> None:
    from fastsurf.runs import renders, shots

    trained = fastsurf.load_run(arguments.run)
    if arguments.turntable:
        out = arguments.out or trained.folder / renders.FOLDER / "turntable.mp4"
        out = out if out.suffix else out / "turntable.mp4"
        path = shots.turntable(trained, arguments.turntable, arguments.side or TURNTABLE_SIDE)
        renders.write_video(trained, path, out, arguments.surface, arguments.device)
        print(f"Video: {out}")
        return
    chosen = (
        shots.from_file(trained, arguments.cameras) if arguments.cameras else shots.of_views(trained, arguments.views)
    )
    chosen, out = [shot.resized(arguments.side) for shot in chosen], arguments.out or trained.folder / renders.FOLDER
    for name in renders.write_pictures(trained, chosen, out, arguments.surface, arguments.device):
        print(name, flush=True)
    print(f"Pictures: {out}")
