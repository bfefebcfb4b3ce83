"""Finding the small blocks of a fine lattice that the surface passes through, without visiting the rest."""

import itertools
from collections.abc import Callable

import numpy as np

Level = Callable[[np.ndarray], np.ndarray]  # float32 points [..., 3] to levels [...]

BLOCK = 4  # cells along a block's edge
COARSEST = 128  # the search starts on a lattice of at most this many cells a side
BLOCKS_AT_ONCE = 16_384
NEVER_ZERO = 1e-6  # a sample exactly on the surface would give faces of no area

CORNERS = np.array(list(itertools.product((0, 1), repeat=3)))


class Lattice:
    """Levels at the points of a lattice over [−1, 1]³.

    Each point belongs to one block and is evaluated once, so neighbouring blocks agree and leave no cracks.
    """

    def __init__(self, level: Level, resolution: int) -> None:
        self.level, self.resolution = level, resolution
        self._shape = (resolution // BLOCK + COARSEST,) * 3
        self._keys = np.empty(0, np.int64)  # sorted
        self._slots = np.empty(0, np.int64)
        self._values = np.empty((0, BLOCK, BLOCK, BLOCK), np.float32)

    def position(self, indices: np.ndarray) -> np.ndarray:
        return indices * (2 / self.resolution) - 1

    def surface_blocks(self) -> np.ndarray:
        """Every block [B, 3] in the unit sphere with a sign change that is near a coarse one or joined to it."""
        found, frontier = [np.empty((0, 3), np.int64)], self._seeds()
        visited = self._key(frontier)
        while len(frontier):
            self._evaluate(frontier)
            onward = []
            for blocks in in_chunks(frontier):
                inside = self.samples(blocks) < 0
                found.append(blocks[_mixed(inside)])
                for axis, (side, step) in itertools.product(range(3), ((0, -1), (BLOCK, 1))):
                    onward.append(
                        blocks[_mixed(np.moveaxis(inside, axis + 1, 0)[side])] + step * np.eye(3, dtype=int)[axis]
                    )
            keys = np.setdiff1d(self._key(self._within_sphere(np.concatenate(onward), BLOCK)), visited)
            visited, frontier = np.concatenate([visited, keys]), self._blocks(keys)
        return np.concatenate(found)

    def samples(self, blocks: np.ndarray) -> np.ndarray:
        """[B, 5, 5, 5]: each block's own points, and those on its far faces."""
        samples = np.empty((len(blocks), *(BLOCK + 1,) * 3), np.float32)
        for corner in CORNERS:
            slots = self._slots[np.searchsorted(self._keys, self._key(blocks + corner))]
            x, y, z = (slice(BLOCK, None) if far else slice(BLOCK) for far in corner)
            wide, deep, high = np.where(corner, 1, BLOCK)
            samples[:, x, y, z] = self._values[slots, :wide, :deep, :high]
        return samples

    def _seeds(self) -> np.ndarray:
        size = BLOCK
        while size * COARSEST < self.resolution:
            size *= 2
        count = -(-self.resolution // size)
        levels = self._at(np.moveaxis(np.indices((count + 1,) * 3, np.float32), 0, -1) * size)
        by_corner = [levels[x : x + count, y : y + count, z : z + count] for x, y, z in CORNERS]
        cells = self._within_sphere(np.argwhere(_may_cross(by_corner)), size)
        while size > BLOCK and len(cells):
            size //= 2
            children = (2 * cells[:, None] + CORNERS).reshape(-1, 3)
            kept = [part[_may_cross([self._at((part + c) * size) for c in CORNERS])] for part in in_chunks(children)]
            cells = self._within_sphere(np.concatenate(kept), size)
        return cells

    def _evaluate(self, blocks: np.ndarray) -> None:
        keys = np.setdiff1d(self._key((blocks[:, None] + CORNERS).reshape(-1, 3)), self._keys)
        within = np.moveaxis(np.indices((BLOCK,) * 3, np.float32), 0, -1)
        firsts = self._blocks(keys).astype(np.float32)[:, None, None, None] * BLOCK
        values = [self._at(part + within) for part in in_chunks(firsts)]
        slots = np.concatenate([self._slots, len(self._keys) + np.arange(len(keys))])
        keys = np.concatenate([self._keys, keys])
        order = keys.argsort(kind="stable")
        self._keys, self._slots = keys[order], slots[order]
        if len(keys) > len(self._values):  # room to spare, so that a long flood fill does not copy every round
            self._values = np.resize(self._values, (len(keys) * 5 // 4, BLOCK, BLOCK, BLOCK))
        if values:
            self._values[len(keys) - sum(map(len, values)) : len(keys)] = np.concatenate(values)

    def _at(self, indices: np.ndarray) -> np.ndarray:
        levels = np.nan_to_num(self.level(self.position(indices).astype(np.float32, copy=False)), nan=1.0)
        return np.where(np.abs(levels) < NEVER_ZERO, np.float32(NEVER_ZERO), levels)

    def _within_sphere(self, cells: np.ndarray, size: int) -> np.ndarray:
        distance = np.linalg.norm(self.position((cells + 0.5) * size), axis=-1)
        return cells[(cells >= 0).all(1) & (distance < 1 + 3**0.5 * size / self.resolution)]

    def _key(self, blocks: np.ndarray) -> np.ndarray:
        return np.ravel_multi_index(tuple(blocks.T), self._shape)

    def _blocks(self, keys: np.ndarray) -> np.ndarray:
        return np.stack(np.unravel_index(keys, self._shape), 1)


def in_chunks(blocks: np.ndarray) -> list[np.ndarray]:
    return [blocks[first : first + BLOCKS_AT_ONCE] for first in range(0, len(blocks), BLOCKS_AT_ONCE)]


def _may_cross(by_corner: list[np.ndarray]) -> np.ndarray:
    """True also where a thin part could lie between corners of one sign."""
    lowest, highest = np.minimum.reduce(by_corner), np.maximum.reduce(by_corner)
    return (lowest < (highest - lowest) / 2) & (highest > 0)


def _mixed(inside: np.ndarray) -> np.ndarray:
    inside = inside.reshape(len(inside), -1)
    return np.asarray(inside.any(1) & ~inside.all(1))
