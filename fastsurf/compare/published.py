"""Author-reported DTU Chamfer distances, in millimetres."""

from typing import NamedTuple

from fastsurf.evaluate.dtu import STANDARD_SCANS, protocol_name


class Published(NamedTuple):
    source: str
    culling: str
    masks: bool
    figures: str  # for each of the standard scans


PUBLISHED = (
    Published(
        "UNISURF (Oechsle et al., 2021)",
        "unisurf",
        False,
        "1.32 1.36 1.72 0.44 1.35 0.79 0.80 1.49 1.37 0.89 0.59 1.47 0.46 0.59 0.62",
    ),
    Published(
        "NeuS (Wang et al., 2021)",
        "neus",
        False,
        "1.00 1.37 0.93 0.43 1.10 0.65 0.57 1.48 1.09 0.83 0.52 1.20 0.35 0.49 0.54",
    ),
    Published(
        "NeuS with masks (Wang et al., 2021)",
        "neus",
        True,
        "0.83 0.98 0.56 0.37 1.13 0.59 0.60 1.45 0.95 0.78 0.52 1.43 0.36 0.45 0.45",
    ),
)


def published_for(scan: int | None, protocol: str | None, masks: bool) -> dict[str, str]:
    """Only those that were measured in the same way."""
    return {
        f"{each.source}, author-reported": each.figures.split()[STANDARD_SCANS.index(scan)]
        for each in PUBLISHED
        if scan in STANDARD_SCANS and (protocol_name(each.culling), each.masks) == (protocol, masks)
    }
