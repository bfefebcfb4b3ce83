"""Reconstruct a scene and write its mesh."""

from argparse import ArgumentParser, Namespace

import fastsurf
from fastsurf.errors import FastsurfError

PASSED_ON = ("scene", "method", "preset", "backend", "device", "steps", "minutes", "seed", "config", "out", "overwrite")
WITH_RESUME = ("resume", "backend", "device")
OF_THE_SCENE = ("masks", "cameras", "bounds")


def declare(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--scene", help="a folder, a name under $FASTSURF_DATA or ./data, or demo")
    add("--method", help="the name of an estimator; docs/methods.md lists them")
    add("--preset", help="draft, fast (the default), quality, or hashgrid for the papers' losses alone")
    declare_scene_options(parser)
    add("--backend", help="auto (the fastest, the default), triton, tcnn, cpu or reference")
    add("--device", help="auto (the default), cpu, mps, cuda or cuda:N")
    budget = parser.add_mutually_exclusive_group()
    budget.add_argument("--steps", type=int, metavar="N", help="fit the whole schedule into this many steps")
    budget.add_argument("--minutes", type=float, metavar="M", help="or into this much training time")
    add("--seed", type=int, metavar="N")
    add("--config", metavar="FILE", help="YAML settings to lay over the preset, such as a run's config.yaml")
    add("--set", nargs="+", action="extend", metavar="KEY=VALUE", help="single settings, as in field.levels=12")
    add("--out", metavar="RUN", help="the run's folder (default: runs/SCENE-METHOD)")
    add("--overwrite", action="store_true", default=None, help="replace the run that is in that folder")
    add("--resume", metavar="RUN", help="carry a stopped run on, with its own settings")


def declare_scene_options(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--masks",
        choices=("auto", "on", "off", "silhouette", "ignore"),
        help="auto, the default, uses any that it finds",
    )
    add("--cameras", metavar="FILE", help="the camera file, if not the scene's usual one")
    add("--bounds", nargs=4, type=float, metavar=("X", "Y", "Z", "R"), help="the sphere to reconstruct")


def run(arguments: Namespace) -> None:
    from fastsurf.cli.progress import showing_progress
    from fastsurf.config import parse_assignment

    given = {name: value for name, value in vars(arguments).items() if value is not None and name != "command"}
    if "resume" in given and (others := [f"--{name}" for name in given if name not in WITH_RESUME]):
        raise FastsurfError(f"--resume takes its settings from the run, so leave out {', '.join(others)}.")
    overrides = {f"scene.{name}": given[name] for name in OF_THE_SCENE if name in given}
    overrides |= dict(map(parse_assignment, given.get("set", [])))
    with showing_progress() as watch:
        if "resume" in given:
            finished = fastsurf.resume(arguments.resume, watch, backend=arguments.backend, device=arguments.device)
        else:
            options = {name: given[name] for name in PASSED_ON if name in given}
            finished = fastsurf.train(**options, overrides=overrides, watch=watch)
    metrics = finished.metrics
    print(f"{metrics['faces']:,} faces; {metrics['unseen_share']:.0%} of the surface was unseen and is left out.")
    print(f"Mesh: {finished.mesh_path}")
