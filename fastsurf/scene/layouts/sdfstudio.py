"""sdfstudio's meta_data.json."""

from pathlib import Path

import numpy as np

from fastsurf.scene.cameras import Sphere, world_to_camera
from fastsurf.scene.layouts.capture import Capture, View
from fastsurf.scene.layouts.files import Pairing, parsing, read_json
from fastsurf.scene.lenses import intrinsics

NAME, NAMED, PATTERNS = "sdfstudio", "meta_data*.json", ("meta_data.json",)


def read(folder: Path, sources: list[Path]) -> Capture:
    source, views = sources[0], []
    pairing = Pairing(source.parent)
    with parsing(source, "sdfstudio's meta_data.json"):
        top = read_json(source)
        to_original = np.array(top.get("worldtogt", np.eye(4)), float)
        size = (int(top["width"]), int(top["height"])) if "width" in top and "height" in top else None
        for frame in top["frames"]:
            if image := pairing.image(frame["rgb_path"]):
                (fx, skew, cx), (_, fy, cy) = np.array(frame["intrinsics"], float)[:2, :3]
                pose = world_to_camera(np.array(frame["camtoworld"], float)) @ np.linalg.inv(to_original)
                mask = pairing.named_mask(frame.get("foreground_mask"))
                views.append(View(image, intrinsics(fx, fy, cx, cy, skew) @ pose, mask, size))
        sphere = None
        if box := top.get("scene_box"):
            corners = np.array(box["aabb"], float)
            radius = (box.get("radius") or np.ptp(corners, axis=0).max() / 2) * np.linalg.norm(to_original[:3, :3], 2)
            sphere = Sphere.around(to_original @ [*corners.mean(0), 1], radius)
    return Capture(NAME, source, views, sphere, masks_are_silhouettes=True, notes=pairing.notes())
