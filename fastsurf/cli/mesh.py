"""Extract a run's mesh again, at any resolution."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

import fastsurf


def declare(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("run", metavar="RUN", help="the run's folder")
    add("--out", type=Path, required=True, metavar="FILE", help=".ply, .obj, .stl or .off")
    add("--resolution", type=int, metavar="N", help="cells across the sphere, from 16 to 2048 (default: the run's)")
    add("--keep-unseen", action="store_true", default=None, help="keep surface that no camera saw")
    add("--device", default="auto", help="auto (the default), cpu, mps, cuda or cuda:N")


def run(arguments: Namespace) -> None:
    from fastsurf.runs.files import mesh_format, write_mesh

    mesh_format(arguments.out)  # refuses a bad name before the work, not after
    mesh = fastsurf.load_run(arguments.run).mesh(arguments.resolution, arguments.keep_unseen, device=arguments.device)
    write_mesh(mesh, arguments.out)
    print(f"{len(mesh.faces):,} faces; {mesh.metadata['unseen_share']:.0%} of the surface was unseen and is left out.")
    print(f"Mesh: {arguments.out}")
