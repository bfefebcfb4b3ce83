"""The run folder, and writing files so that an interruption leaves the old one whole."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout
from trimesh import Trimesh

from fastsurf.errors import FastsurfError

CONFIG, CHECKPOINT, MESH = "config.yaml", "checkpoint.safetensors", "mesh.ply"
PREVIEW, METRICS = "preview.png", "metrics.json"
RUN_FILES = (CONFIG, CHECKPOINT, MESH, PREVIEW, METRICS)
MESH_FORMATS = ("ply", "obj", "stl", "off")


def write_atomically(path: Path, content: bytes) -> None:
    partial = path.with_name(f".{path.name}.partial")
    try:
        with partial.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise FastsurfError(f"{path} cannot be written: {error.strerror}.") from error
    finally:
        partial.unlink(missing_ok=True)


def mesh_format(path: Path) -> str:
    name = path.suffix.lower().removeprefix(".")
    if name not in MESH_FORMATS:
        raise FastsurfError(f"{path} should end in one of .{', .'.join(MESH_FORMATS)}.")
    return name


def write_mesh(mesh: Trimesh, path: Path) -> None:
    content = mesh.export(file_type=mesh_format(path))
    assert isinstance(content, str | bytes)
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path, content.encode() if isinstance(content, str) else content)


def refuse_if_taken(folder: Path) -> None:
    if held := [name for name in RUN_FILES if (folder / name).exists()]:
        raise FastsurfError(
            f"{folder} already holds a run ({', '.join(held)}). "
            "Carry it on with --resume, replace it with --overwrite, or choose another --out."
        )


@contextmanager
def claimed(folder: Path) -> Iterator[None]:
    """Keeps other processes from training into the folder."""
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(folder / ".lock").acquire(blocking=False)
    except Timeout as error:
        raise FastsurfError(f"Another process is training into {folder}. Choose another --out.") from error
    with lock:
        yield
