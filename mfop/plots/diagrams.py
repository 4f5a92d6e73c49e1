"""Box-and-arrow diagrams, drawn by code.

A diagram is `DIAGRAM_WIDTH` = 12 units wide, with its origin at the lower left. A unit holds about
six characters, and a line of text is 0.4 units high. The figure is narrower than the book's column,
so that its text stays legible on a phone: use at most five boxes in a row. For a plot inside a
diagram, call `axis.inset_axes((x, y, width, height), transform=axis.transData)`.
"""

from dataclasses import dataclass
from typing import Any

import matplotlib.pyplot as plt
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import FancyArrowPatch, FancyBboxPatch

from mfop.data.names import validate_choice

DIAGRAM_WIDTH = 12.0
INCHES_PER_UNIT = 0.5
FONT_SIZE = 11.0
LABEL_FONT_SIZE = 10.0
LINE_COLOUR = "#444444"
TEXT_PADDING = 0.2  # units between a box's text and its edge

# The fill and edge colours of each kind of box, from the book's palette.
BOX_COLOURS = {
    "data": ("#FFFFFF", "#777777"),  # inputs, outputs and data sets
    "fixed": ("#ECECEC", "#777777"),  # operations without parameters, and frozen networks
    "trained": ("#D6E9F6", "#0072B2"),  # networks and fitted models
    "new": ("#FBE1CD", "#D55E00"),  # what the paper adds
    "loss": ("#D5F0E6", "#009E73"),  # losses and scores
}

Point = tuple[float, float]


@dataclass(frozen=True)
class Box:
    """A drawn box. An arrow can start or end at it, or at the midpoint of one of its edges."""

    x: float
    y: float
    width: float
    height: float
    patch: FancyBboxPatch

    @property
    def left(self) -> Point:
        return self.x - self.width / 2, self.y

    @property
    def right(self) -> Point:
        return self.x + self.width / 2, self.y

    @property
    def top(self) -> Point:
        return self.x, self.y + self.height / 2

    @property
    def bottom(self) -> Point:
        return self.x, self.y - self.height / 2


def create_diagram(height: float = 4.0) -> tuple[Figure, Axes]:
    """Return an empty figure and its axis, with x in [0, 12] and y in [0, `height`]."""
    size = (DIAGRAM_WIDTH * INCHES_PER_UNIT, height * INCHES_PER_UNIT)
    figure = plt.figure(figsize=size, layout="none", facecolor="white")
    axis = figure.add_axes((0, 0, 1, 1), xlim=(0, DIAGRAM_WIDTH), ylim=(0, height))
    axis.set_axis_off()
    return figure, axis


def draw_box(
    axis: Axes,
    text: str,
    x: float,
    y: float,
    kind: str = "data",
    *,
    width: float = 0.0,
    height: float = 0.0,
) -> Box:
    """Draw `text` in a box centred on (`x`, `y`), with the colours of a `kind` in `BOX_COLOURS`.

    `width` and `height` are minimums, for aligning boxes; a box grows to hold its text.
    """
    validate_choice("kind", kind, BOX_COLOURS)
    fill_colour, edge_colour = BOX_COLOURS[kind]
    label = axis.text(x, y, text, ha="center", va="center", fontsize=FONT_SIZE, zorder=4)
    extent = label.get_window_extent().transformed(axis.transData.inverted())
    width = max(width, extent.width + 2 * TEXT_PADDING)
    height = max(height, extent.height + 2 * TEXT_PADDING)
    patch = FancyBboxPatch(
        (x - width / 2, y - height / 2),
        width,
        height,
        boxstyle="round,pad=0,rounding_size=0.15",
        facecolor=fill_colour,
        edgecolor=edge_colour,
        linewidth=1.2,
        clip_on=False,
        zorder=2,
    )
    axis.add_patch(patch)
    return Box(x, y, width, height, patch)


def draw_arrow(
    axis: Axes,
    start: Box | Point,
    end: Box | Point,
    label: str = "",
    *,
    bend: float = 0.0,
    dashed: bool = False,
) -> None:
    """Draw an arrow between two boxes or points, with `label` above or beside its midpoint.

    A positive `bend` curves it to the right of its direction; 0.3 is a gentle arc.
    """
    (start_x, start_y), start_patch = _get_anchor(start)
    (end_x, end_y), end_patch = _get_anchor(end)
    arrow = FancyArrowPatch(
        (start_x, start_y),
        (end_x, end_y),
        patchA=start_patch,
        patchB=end_patch,
        arrowstyle="-|>",
        connectionstyle=f"arc3,rad={bend}",
        linestyle="--" if dashed else "-",
        mutation_scale=11,
        color=LINE_COLOUR,
        linewidth=1.2,
        clip_on=False,
        zorder=3,
    )
    axis.add_patch(arrow)
    if not label:
        return

    # The midpoint of the quadratic Bézier curve that "arc3" draws.
    x = (start_x + end_x + bend * (end_y - start_y)) / 2
    y = (start_y + end_y - bend * (end_x - start_x)) / 2
    if abs(end_x - start_x) >= abs(end_y - start_y):
        draw_label(axis, label, x, y + 0.1, va="bottom")
    else:
        draw_label(axis, label, x + 0.15, y, ha="left")


def draw_label(axis: Axes, text: str, x: float, y: float, **options: Any) -> None:
    """Draw `text` without a box, centred on (`x`, `y`). `options` go to `Axes.text`."""
    label = axis.text(x, y, text, ha="center", va="center", color=LINE_COLOUR, size=LABEL_FONT_SIZE)
    label.set(**options)


def _get_anchor(target: Box | Point) -> tuple[Point, FancyBboxPatch | None]:
    """Return the point that an arrow aims at, and the patch at whose edge it stops."""
    if isinstance(target, Box):
        return (target.x, target.y), target.patch
    return target, None
