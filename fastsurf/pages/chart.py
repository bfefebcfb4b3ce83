"""Lines laid out for the chart macro, which draws them as SVG."""

import math
from collections.abc import Callable
from typing import NamedTuple

Point = tuple[float, float]


class Chart(NamedTuple):
    """Positions are from 0 to 1."""

    x_label: str
    y_label: str
    lines: dict[str, list[Point]]
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]


def chart(x_label: str, y_label: str, lines: dict[str, list[Point]], log_x: bool, log_y: bool) -> Chart | None:
    """Points that an axis cannot show are left out, and with none left there is no chart."""

    def shown(point: Point) -> bool:
        return math.isfinite(sum(point)) and (point[0] > 0 or not log_x) and (point[1] > 0 or not log_y)

    lines = {name: kept for name, points in lines.items() if (kept := list(filter(shown, points)))}
    if not lines:
        return None
    xs, ys = zip(*(point for points in lines.values() for point in points), strict=True)
    (across, x_ticks), (up, y_ticks) = _axis(min(xs), max(xs), log_x), _axis(min(ys), max(ys), log_y)
    placed = {name: [(across(x), up(y)) for x, y in points] for name, points in lines.items()}
    return Chart(x_label, y_label, placed, x_ticks, y_ticks)


def _axis(low: float, high: float, log: bool) -> tuple[Callable[[float], float], list[tuple[float, str]]]:
    if log:
        low, high = low / 1.5, high * 1.5
        decades = range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
        ticks = [digit * 10.0**decade for decade in decades for digit in ((1, 2, 5) if len(decades) < 6 else (1,))]
    else:
        margin = (high - low) / 30 or 1
        low, high = low - margin, high + margin
        unit = 10.0 ** math.floor(math.log10((high - low) / 6))
        step = next(unit * digit for digit in (1, 2, 5, 10) if (high - low) / (unit * digit) <= 7)
        ticks = [index * step for index in range(math.floor(low / step), math.ceil(high / step) + 1)]
    scale = math.log if log else float

    def place(value: float) -> float:
        return (scale(value) - scale(low)) / (scale(high) - scale(low))

    return place, [(place(tick), f"{tick:g}") for tick in ticks if low <= tick <= high]
