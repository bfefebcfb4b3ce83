"""Removing surface for which the photographs give no evidence."""

from collections.abc import Callable

import numpy as np
from scipy.sparse import coo_matrix
from scipy.sparse.csgraph import connected_components
from trimesh import Trimesh

from fastsurf.mesh.extract import with_faces

PATCH_SIZE = 0.015  # visibility is decided for pieces of surface this wide; the sphere's radius is 1
LARGEST_CREVICE = 0.02  # an unseen area below this stays, since removing it would only make a hole
LARGEST_SPECK = 0.002  # a separate piece of less area is noise
RIM = 0.88  # a separate piece wholly beyond this radius is backdrop that leaked into the sphere
LINING = 0.96  # so is surface beyond this radius that faces inward


def without_unseen(mesh: Trimesh, seen: Callable[[np.ndarray], np.ndarray]) -> Trimesh:
    """`seen` says which of some points [N, 3] on the surface the cameras saw."""
    vertices, faces = np.asarray(mesh.vertices), np.asarray(mesh.faces)
    radii, corner = np.linalg.norm(vertices, axis=1), vertices[faces[:, 0]]
    normals = np.cross(vertices[faces[:, 1]] - corner, vertices[faces[:, 2]] - corner)  # twice the area long
    lining = (radii[faces[:, 0]] > LINING) & (np.einsum("ij,ij->i", normals, corner) < 0)
    faces, areas = faces[~lining], np.linalg.norm(normals[~lining], axis=1) / 2
    cells = ((vertices + 1) / PATCH_SIZE).astype(np.int64)
    keys = np.ravel_multi_index(tuple(cells.T), (int(2 / PATCH_SIZE) + 1,) * 3)
    patches = components(faces, len(vertices), lambda a, b: keys[a] == keys[b])
    visible = seen(vertices[np.unique(patches, return_index=True)[1]])[patches]

    vertex_areas = np.bincount(faces[:, 0], areas, len(vertices))
    regions = components(faces, len(vertices), lambda a, b: ~visible[a] & ~visible[b])
    kept = visible | (np.bincount(regions, vertex_areas) < LARGEST_CREVICE)[regions]
    pieces = components(faces, len(vertices), lambda a, b: kept[a] & kept[b])
    kept &= (np.bincount(pieces, vertex_areas * visible) > LARGEST_SPECK)[pieces]
    kept &= (np.bincount(pieces, radii < RIM) > 0)[pieces]
    return with_faces(mesh, kept[mesh.faces].all(1) & ~lining)


def components(faces: np.ndarray, count: int, joined: Callable[[np.ndarray, np.ndarray], np.ndarray]) -> np.ndarray:
    """A label for each vertex, shared along the edges that are `joined`."""
    starts, ends = faces.ravel(), faces[:, [1, 2, 0]].ravel()
    chosen = joined(starts, ends)
    graph = coo_matrix((np.ones(chosen.sum(), bool), (starts[chosen], ends[chosen])), (count, count))
    return connected_components(graph, directed=False)[1]
