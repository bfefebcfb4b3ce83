"""One reader for each way of laying a scene out on disk."""

from pathlib import Path

from fastsurf.errors import FastsurfError
from fastsurf.scene.layouts import idr, raw_dtu
from fastsurf.scene.layouts.capture import Capture

READERS = (raw_dtu, idr)


def read_capture(folder: Path, cameras: Path | None) -> Capture:
    for reader in READERS:
        if capture := reader.read(folder, cameras):
            return capture
    expected = "; or ".join(reader.EXPECTS for reader in READERS)
    raise FastsurfError(f"{folder} holds no cameras that fastsurf can read. It looks for {expected}.")
