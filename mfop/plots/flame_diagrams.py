"""Diagrams of the flame paper's method. Their curves are sketches, not data."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Circle, Polygon

from mfop.plots.diagrams import (
    BOX_COLOURS,
    LINE_COLOUR,
    create_diagram,
    draw_arrow,
    draw_box,
    draw_label,
)
from mfop.plots.style import COLOURS, TRUTH_COLOUR


def draw_flame_overview() -> Figure:
    """The paper's idea in three steps: measure, fit a trend, and correct the trend."""
    figure, axis = create_diagram(height=4.6)
    intensities = np.linspace(0, 1, 101)
    truth = 1 - 0.9 * np.exp(-4.5 * intensities)
    measured = [3, 22, 52, 92]
    trend = np.polynomial.Polynomial.fit(intensities[measured], truth[measured], 1)

    steps = [
        ("A few measurements\n(high fidelity)", "data"),
        ("A fitted trend\n(low fidelity)", "new"),
        ("Networks correct\nthe trend", "trained"),
    ]
    boxes = []
    for index, (text, kind) in enumerate(steps):
        centre = 2.0 + 4.1 * index
        boxes.append(draw_box(axis, text, centre, 0.75, kind, width=3.0))
        sketch = _create_sketch(axis, (centre - 1.4, 2.1, 2.9, 2.3), "Turbulence")
        sketch.set(xlim=(-0.04, 1.02), ylim=(0, 1.2))
        sketch.plot(intensities[measured], truth[measured], "o", color=TRUTH_COLOUR, zorder=3)
        if index == 0:
            sketch.set_ylabel("Flame area", color=LINE_COLOUR, size=10)
        if index >= 1:
            sketch.plot(intensities, trend(intensities), "--", color=COLOURS[1])
        if index == 2:
            sketch.plot(intensities, truth, color=COLOURS[0], linewidth=2)
    draw_arrow(axis, boxes[0], boxes[1])
    draw_arrow(axis, boxes[1], boxes[2])
    return figure


def draw_mufinn_network() -> Figure:
    """The three networks of the paper's Fig. 1, with the two data terms of its loss."""
    figure, axis = create_diagram(height=5.6)
    y = 3.7
    inputs = draw_box(axis, "$x$", 0.45, y, height=0.9)
    low = draw_box(axis, "Low fidelity\n$\\mathcal{N}_{LF}$", 2.5, y, "trained")
    low_output = draw_box(axis, "$y_{LF}$", 4.65, y, height=0.9)
    joined = draw_box(axis, "$x, y_{LF}$", 6.4, y, "fixed", height=0.9)
    linear = draw_box(axis, "Linear\n$\\mathcal{N}_{L}$", 8.6, y + 1.1, "trained", width=2)
    nonlinear = draw_box(axis, "Nonlinear\n$\\mathcal{N}_{NL}$", 8.6, y - 1.1, "trained", width=2)
    output = draw_box(axis, "Sum\n$y_{MF}$", 11.1, y)
    low_loss = draw_box(axis, "$\\mathrm{MSE}_{LF}$", 4.65, 0.8, "loss")
    high_loss = draw_box(axis, "$\\mathrm{MSE}_{HF}$", 11.1, 0.8, "loss")
    trend = draw_box(axis, "Dense table\nof the trend", 1.8, 0.8, "new")
    measurements = draw_box(axis, "Sparse\nmeasurements", 8.1, 0.8)

    for start, end in [(inputs, low), (low, low_output), (low_output, joined)]:
        draw_arrow(axis, start, end)
    draw_arrow(axis, inputs.top, joined.top, bend=-0.3)
    for branch in (linear, nonlinear):
        draw_arrow(axis, joined, branch.left)
        draw_arrow(axis, branch.right, output)
    for start, end in [(low_output, low_loss), (trend, low_loss)]:
        draw_arrow(axis, start, end, dashed=True)
    for start, end in [(output, high_loss), (measurements, high_loss)]:
        draw_arrow(axis, start, end, dashed=True)
    return figure


def draw_vessel() -> Figure:
    """A flame in a closed vessel, and the steps from its pressure to the burning velocity."""
    figure, axis = create_diagram(height=5.4)
    centre = np.array([2.7, 2.7])
    for kind, patch in [
        ("trained", Circle((centre[0], centre[1]), 2.5)),
        ("new", Polygon(centre + _compute_wrinkled_outline(radius=1.25))),
    ]:
        fill_colour, edge_colour = BOX_COLOURS[kind]
        patch.set(facecolor=fill_colour, edgecolor=edge_colour, linewidth=1.5)
        axis.add_patch(patch)
    draw_label(axis, "Unburnt gas", 2.7, 4.5)
    draw_label(axis, "Burnt gas", 2.7, 3.15)
    draw_arrow(axis, (2.7, 2.7), (3.78, 2.07))
    draw_label(axis, "$r_m$", 3.1, 2.1)
    draw_arrow(axis, (2.7, 2.7), (0.93, 0.93))
    draw_label(axis, "$R_0$", 1.75, 1.2)

    trace = draw_box(axis, "Pressure trace $P(t)$", 9.1, 4.8, width=5.2)
    filters = draw_box(axis, "Cut at the peak, and smooth", 9.1, 3.4, "fixed", width=5.2)
    equations = draw_box(axis, "Eqs. 12, 13: $u_{tm}$ against $r_m$", 9.1, 2.0, "fixed", width=5.2)
    model = draw_box(axis, "MuFiNNs: $u_{tm}(r, u')$", 9.1, 0.6, "trained", width=5.2)
    draw_arrow(axis, (4.65, 4.27), trace.left, bend=-0.2)
    for start, end in [(trace, filters), (filters, equations), (equations, model)]:
        draw_arrow(axis, start, end)
    return figure


def _create_sketch(axis: Axes, bounds: tuple[float, float, float, float], x_label: str) -> Axes:
    sketch = axis.inset_axes(bounds, transform=axis.transData, xticks=[], yticks=[])
    sketch.spines[["top", "right"]].set_visible(False)
    sketch.set_xlabel(x_label, color=LINE_COLOUR, size=10, labelpad=2)
    return sketch


def _compute_wrinkled_outline(radius: float) -> np.ndarray:
    """The (points, 2) outline of a flame, centred on the origin."""
    angles = np.linspace(0, 2 * np.pi, 400)
    radii = radius * (1 + 0.06 * np.sin(9 * angles) + 0.04 * np.sin(14 * angles + 1))
    return np.column_stack([radii * np.cos(angles), radii * np.sin(angles)])
