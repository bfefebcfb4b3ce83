"""Decimation by quadric error."""

import fast_simplification
import numpy as np
from trimesh import Trimesh

from fastsurf.errors import FastsurfError

SPAN = 100.0  # the library's error thresholds are absolute, so every mesh is given to it at this size
AGGRESSIONS = (7.0, 8.0, 10.0, 14.0)


def simplified(mesh: Trimesh, most_faces: int) -> Trimesh:
    """With no colours."""
    vertices, faces = np.asarray(mesh.vertices), np.asarray(mesh.faces)
    corner, scale = vertices.min(0), SPAN / np.ptp(vertices, axis=0).max()
    vertices = (vertices - corner) * scale
    for aggression in AGGRESSIONS:
        if len(faces) > most_faces:
            vertices, faces = fast_simplification.simplify(vertices, faces, target_count=most_faces, agg=aggression)
    if not 0 < len(faces) <= most_faces:
        raise FastsurfError(f"The surface has too many pieces and holes to fit in {most_faces} faces. Allow more.")
    return Trimesh(vertices / scale + corner, faces, process=False)
