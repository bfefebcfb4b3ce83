"""A preset's `refine` block."""

from typing import Annotated

from pydantic import Field, PositiveInt

from fastsurf.config import Settings


class RefineSettings(Settings):
    steps: PositiveInt = 12  # of Gauss-Newton, on the field's own mesh
    later_steps: PositiveInt = 5  # after each subdivision
    longest_edge: Annotated[float, Field(ge=1)] = 2.4  # in pixels; longer edges are split where there is detail,
    most_vertices: Annotated[int, Field(ge=0, le=50_000_000)] = 1_500_000  # as long as the mesh stays within this
    views: Annotated[int, Field(ge=2, le=64)] = 16  # that each piece of surface is compared in
    shading: bool = True  # whether highlights, and light that turns with the camera, count as evidence of the normal
