"""Diagrams of the flow paper's methods. Their inset plots are schematic, and show no data."""

from itertools import pairwise

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from mfop.plots.diagrams import Box, create_diagram, draw_arrow, draw_box, draw_label
from mfop.plots.style import BASELINE_COLOUR, COLOURS

_BRANCH_OFFSET = 0.55  # of the branch above a network's centre line, and of the trunk below it
_GRID_SIDE = 12  # points along each axis of a schematic grid


def draw_flow_overview() -> Figure:
    """Return a picture of the whole method: the network, and its two phases of training."""
    figure, axis = create_diagram(height=4.7)
    _draw_network(axis, 3.5, "B ⊙ T", trunk_input="γ(t), y, x")
    first_phase = draw_box(axis, "1. Train everything on\n300 coarse simulations", 2.6, 0.95)
    second_phase = draw_box(
        axis, "2. Retrain the merge network\non guided points of 60 fine ones", 8.75, 0.95, "new"
    )
    draw_arrow(axis, first_phase, second_phase)
    draw_arrow(axis, second_phase.top, (second_phase.x, 2.9), dashed=True)
    return figure


def draw_merge_diagram() -> Figure:
    """Return a picture of a DeepONet above one with a merge network (the paper's Fig. 1)."""
    figure, axis = create_diagram(height=5.8)
    _draw_heading(axis, "DeepONet", 5.5)
    _draw_network(axis, 4.2, "B · T", merge_kind=None)
    _draw_heading(axis, "With a merge network", 2.5)
    _draw_network(axis, 1.2, "B ⊙ T\nor [B; T]")
    return figure


def draw_transfer_diagram() -> Figure:
    """Return a picture of the two phases of fine-tuning (the paper's Fig. 3)."""
    figure, axis = create_diagram(height=6.2)
    _draw_heading(axis, "Phase 1: many coarse cases", 5.9)
    first_merge = _draw_network(axis, 4.6, "B ⊙ T", merge_kind="trained", trunk_input="γ(t), y, x")
    _draw_heading(axis, "Phase 2: few fine cases", 2.9)
    second_merge = _draw_network(axis, 1.6, "B ⊙ T", encoder_kind="fixed", trunk_input="γ(t), y, x")
    draw_arrow(axis, first_merge, second_merge, "initial weights", dashed=True)
    draw_label(axis, "copied, and frozen", 3.8, 0.3)
    draw_label(axis, "trained again", second_merge.x, 0.7)
    return figure


def draw_encoding_diagram() -> Figure:
    """Return a picture of the encoding of time (the paper's Fig. 2)."""
    figure, axis = create_diagram(height=4.4)
    time_box = draw_box(axis, "t", 0.8, 2.6, width=1.2)
    space_box = draw_box(axis, "y, x", 0.8, 0.5, width=1.2)
    encoding = draw_box(axis, "", 4.4, 2.6, "new", width=4.4, height=2.4)
    draw_label(axis, "γ(t): m waves of random frequency", encoding.x, 4.1)
    times = np.linspace(0, 1, 300)
    for index, frequency in enumerate((1.3, 3.7, 8.2)):
        wave_x = encoding.x + 3.9 * (times - 0.5)
        phases = 2 * np.pi * frequency * times
        wave_y = 3.35 - 0.75 * index
        axis.plot(wave_x, wave_y + 0.25 * np.cos(phases), color=COLOURS[0], zorder=3)
        axis.plot(wave_x, wave_y + 0.25 * np.sin(phases), color=COLOURS[1], zorder=3, linewidth=0.8)
    joined = draw_box(axis, "γ(t), y, x", 8.4, 2.6, "fixed")
    trunk = draw_box(axis, "trunk T", 11.0, 2.6, "trained")
    _connect_boxes(axis, time_box, encoding, joined, trunk)
    axis.plot([space_box.right[0], joined.x], [0.5, 0.5], color="#444444", linewidth=1.2)
    draw_arrow(axis, (joined.x, 0.45), joined)
    draw_label(axis, "unchanged", encoding.x, 0.75)
    return figure


def draw_subsampling_diagram() -> Figure:
    """Return a picture of one batch: a few spatial points of one case, at every time."""
    figure, axis = create_diagram(height=4.2)
    y, x = np.indices((_GRID_SIDE, _GRID_SIDE)).reshape(2, -1)
    kept_indices = np.random.default_rng(3).permutation(len(x))[:12]
    for left, title in ((0.2, "A case's grid"), (4.3, "n random points")):
        panel = _create_inset(axis, left, 0.5, 2.9)
        panel.plot(x, y, ".", color=BASELINE_COLOUR, markersize=2.5)
        draw_label(axis, title, left + 1.45, 3.9)
    panel.plot(x[kept_indices], y[kept_indices], "o", color=COLOURS[1])
    for offset in (0.8, 0.4, 0.0):
        snapshot = _create_inset(axis, 8.5 + offset, 0.5 + offset, 2.1)
        snapshot.plot(x[kept_indices], y[kept_indices], "o", color=COLOURS[1], markersize=3.5)
    draw_label(axis, "One batch: those points\nat every time", 9.95, 3.8)
    draw_arrow(axis, (3.2, 1.95), (4.2, 1.95))
    draw_arrow(axis, (7.3, 1.95), (8.4, 1.95))
    draw_arrow(axis, (10.9, 0.4), (11.7, 1.2))
    draw_label(axis, "t", 11.55, 0.6)
    return figure


def draw_guidance_diagram() -> Figure:
    """Return a picture of Algorithm 1: from the pretrained network to the training points."""
    figure, axis = create_diagram(height=4.6)
    network = draw_box(axis, "network from\ncoarse data", 1.6, 3.7, "fixed")
    derivative = draw_box(axis, "∂ω/∂t, by\nautograd", 1.6, 2.2, "new", width=network.width)
    score = draw_box(axis, "mean |∂ω/∂t|,\nsquared", 1.6, 0.7, "new", width=network.width)
    _connect_boxes(axis, network, derivative, score)

    y, x = np.indices((40, 40)).reshape(2, -1) * (_GRID_SIDE - 1) / 39
    probabilities = np.exp(-(((y - 5.5 - 2.5 * np.sin(x / 1.8)) / 0.9) ** 2))
    probabilities /= probabilities.sum()
    panel = _create_inset(axis, 4.2, 0.3, 3.3)
    extent = (*panel.get_xlim(), *panel.get_ylim())
    panel.imshow(probabilities.reshape(40, 40), "Oranges", origin="lower", extent=extent)
    draw_label(axis, "Probability of\neach point", 5.85, 4.1)
    draw_arrow(axis, score.right, (4.1, score.y))

    generator = np.random.default_rng(0)
    guided = generator.choice(len(x), 12, replace=False, p=probabilities)
    uniform = generator.choice(len(x), 60, replace=False)
    panel = _create_inset(axis, 8.5, 0.3, 3.3)
    panel.plot(x[uniform], y[uniform], ".", color=BASELINE_COLOUR, markersize=4)
    panel.plot(x[guided], y[guided], "o", color=COLOURS[1])
    draw_label(axis, "Fine training points:\nguided and uniform", 10.15, 4.1)
    draw_arrow(axis, (7.6, 1.95), (8.4, 1.95))
    return figure


def _draw_network(
    axis: Axes,
    y: float,
    join_text: str,
    *,
    encoder_kind: str = "trained",
    merge_kind: str | None = "new",
    trunk_input: str = "t, y, x",
) -> Box:
    """Draw a network centred on `y`, and return the last box before its output."""
    join = draw_box(axis, join_text, 6.3, y, "fixed", width=1.7)
    for input_text, text, offset in (
        ("var₁, var₂", "branch B", _BRANCH_OFFSET),
        (trunk_input, "trunk T", -_BRANCH_OFFSET),
    ):
        inputs = draw_box(axis, input_text, 1.15, y + offset, width=2.0, height=0.8)
        encoder = draw_box(axis, text, 3.8, y + offset, encoder_kind, width=1.9, height=0.8)
        _connect_boxes(axis, inputs, encoder, join)
    last_box = join
    if merge_kind is not None:
        last_box = draw_box(axis, "merge\nnetwork", 8.75, y, merge_kind, width=1.9)
        draw_arrow(axis, join, last_box)
    draw_arrow(axis, last_box, draw_box(axis, "ω", 11.0, y, width=0.9))
    return last_box


def _draw_heading(axis: Axes, text: str, y: float) -> None:
    draw_label(axis, text, 0.15, y, ha="left", weight="bold")


def _connect_boxes(axis: Axes, *boxes: Box) -> None:
    for start, end in pairwise(boxes):
        draw_arrow(axis, start, end)


def _create_inset(axis: Axes, left: float, bottom: float, side: float) -> Axes:
    """Return a framed square panel without ticks, which spans a schematic grid."""
    panel = axis.inset_axes((left, bottom, side, side), transform=axis.transData)
    panel.set(xticks=[], yticks=[], xlim=(-0.7, _GRID_SIDE - 0.3), ylim=(-0.7, _GRID_SIDE - 0.3))
    panel.spines[:].set(visible=True, color=BASELINE_COLOUR)
    return panel
