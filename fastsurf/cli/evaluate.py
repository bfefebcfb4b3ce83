"""Score a mesh against a reference mesh or point cloud."""

import json
from argparse import ArgumentParser, Namespace
from dataclasses import asdict
from pathlib import Path


def declare(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("mesh", type=Path, metavar="MESH")
    add("--reference", required=True, metavar="MESH_OR_CLOUD", help="a file, or demo for the demo's exact geometry")
    add("--threshold", type=float, metavar="D", help="for the F-score (default: 0.5%% of the reference's diagonal)")
    add("--json", action="store_true", help="print one JSON object and nothing else")


def run(arguments: Namespace) -> None:
    from fastsurf.evaluate.geometry import read_mesh, read_reference, score_mesh

    scores = score_mesh(read_mesh(arguments.mesh), read_reference(arguments.reference), arguments.threshold)
    if arguments.json:
        print(json.dumps(asdict(scores)))
        return
    print(f"accuracy      {scores.accuracy:<10.4g}mean distance from the mesh to the reference")
    print(f"completeness  {scores.completeness:<10.4g}mean distance from the reference to the mesh")
    print(f"chamfer       {scores.chamfer:<10.4g}the mean of those two")
    print(f"fscore        {scores.fscore:<10.4g}within {scores.threshold:.4g}")
    print(f"Protocol: {scores.protocol}.")
