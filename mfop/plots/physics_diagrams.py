"""Pictures that explain the multi-step network, its loss and the paper's three problems."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from mfop.data.arrays import Array
from mfop.equations import Advection
from mfop.papers.equations.scores import BAND_HALF_WIDTH, GRID_SIZE, create_grid
from mfop.plots.diagrams import Box, create_diagram, draw_arrow, draw_box, draw_label
from mfop.plots.style import (
    BASELINE_COLOUR,
    COLOURS,
    MAGNITUDE_COLOUR_MAP,
    TRUTH_COLOUR,
    create_narrow_panels,
)

_NETWORK_ROW_GAP = 1.3  # between the branch and the trunk, in diagram units


def draw_multistep_overview() -> Figure:
    """PIDeepONet above MulSPIDeepONet, as in the paper's Figures 2 and 3."""
    figure, axis = create_diagram(height=6.3)
    draw_label(axis, "PIDeepONet", 0.15, 6.0, ha="left", weight="bold")
    _, dot_product = _draw_first_step(axis, 5.2)
    draw_arrow(axis, dot_product, draw_box(axis, "Solution $G$", 8.0, dot_product.y))

    draw_label(axis, "MulSPIDeepONet", 0.15, 2.75, ha="left", weight="bold")
    trunk, dot_product = _draw_first_step(axis, 1.95)
    transition = draw_box(axis, "Transition $H$", 8.2, dot_product.y + 0.65, "new")
    second_product = draw_box(axis, "$H \\cdot T$", 8.2, trunk.y - 0.1, "new")
    draw_arrow(axis, dot_product, transition.left)
    draw_label(axis, "one number, $G$", 5.8, transition.y + 0.3)
    draw_arrow(axis, transition, second_product)
    draw_arrow(axis, (trunk.right[0], second_product.y), second_product)
    draw_arrow(axis, second_product, draw_box(axis, "Solution $F$", 10.8, second_product.y))
    return figure


def _draw_first_step(axis: Axes, branch_y: float) -> tuple[Box, Box]:
    """Draw a DeepONet, and return the boxes of its trunk and its dot product."""
    trunk_y = branch_y - _NETWORK_ROW_GAP
    branch = draw_box(axis, "Branch $B$", 3.4, branch_y, "trained", width=2.0)
    trunk = draw_box(axis, "Trunk $T$", 3.4, trunk_y, "trained", width=2.0)
    dot_product = draw_box(axis, "$B \\cdot T$", 5.7, (branch_y + trunk_y) / 2, "fixed")
    draw_arrow(axis, draw_box(axis, "Input $u$", 1.0, branch_y, width=1.6), branch)
    draw_arrow(axis, draw_box(axis, "Point $y$", 1.0, trunk_y, width=1.6), trunk)
    draw_arrow(axis, branch.right, dot_product)
    draw_arrow(axis, trunk.right, dot_product)
    return trunk, dot_product


def draw_physics_loss() -> Figure:
    """The two terms of the physics-informed loss, from one network."""
    figure, axis = create_diagram(height=3.6)
    network = draw_box(axis, "Network\n$F(u)(y)$", 4.0, 1.8, "trained", height=3.2)
    loss = draw_box(axis, "Loss", 11.2, 1.8, "loss")
    terms = {
        2.7: ("Collocation\npoints", "autograd", "Residual of\nthe equation"),
        0.9: ("Initial and\nboundary\npoints", "values", "Error in the\nconditions"),
    }
    for y, (points_text, arrow_label, term_text) in terms.items():
        points = draw_box(axis, points_text, 1.3, y, width=2.3)
        term = draw_box(axis, term_text, 8.4, y, "fixed", width=2.6)
        draw_arrow(axis, points, (network.left[0], y))
        draw_arrow(axis, (network.right[0], y), term.left, arrow_label)
        draw_arrow(axis, term.right, loss)
    return figure


def plot_two_steps() -> Figure:
    """A moving front, as a nonlinear function of a first step that has three terms."""
    figure, (first_axis, second_axis) = create_narrow_panels(1, 2, height=2.4)
    x = np.linspace(-1, 1, 400)
    for speed in (0.1, 0.5, 0.9):
        first_step = x + 0.5 - speed
        first_axis.plot(x, first_step, label=f"$u = {speed}$")
        second_axis.plot(x, np.tanh(10 * first_step))
    first_axis.axhline(0, color=BASELINE_COLOUR, linewidth=0.8, zorder=0)
    first_axis.set(title="First step, $G = x + 0.5 - ut$", xlabel="$x$")
    second_axis.set(title="Second step, $F = \\tanh 10G$", xlabel="$x$")
    figure.legend(loc="outside lower center", ncols=3)
    return figure


def plot_characteristics(speed: Array) -> Figure:
    """One advection speed (1, sensors), and its solution with the characteristics."""
    figure, (speed_axis, field_axis) = create_narrow_panels(1, 2, height=2.6, width_ratios=(2, 3))
    x = np.linspace(0, 1, speed.shape[1])
    speed_axis.plot(x, speed[0])
    speed_axis.set(title="Input: the speed $u$", xlabel="$x$")

    equation = Advection()
    solution = equation.exact(speed, create_grid(equation)).reshape(GRID_SIZE, GRID_SIZE)
    image = field_axis.imshow(
        solution.T, origin="lower", extent=(0, 1, 0, 1), aspect="auto", cmap=MAGNITUDE_COLOUR_MAP
    )
    midpoint_speeds = (speed[0, 1:] + speed[0, :-1]) / 2
    travel_times = np.append(0, np.cumsum(np.diff(x) / midpoint_speeds))
    for inflow_time in np.arange(-1, 1, 0.125):
        field_axis.plot(x, inflow_time + travel_times, color="white", linewidth=0.6)
    field_axis.plot(x, travel_times, color=COLOURS[1], linewidth=2)
    field_axis.set(title="Output: the solution $s$", xlabel="$x$", ylabel="$t$", ylim=(0, 1))
    figure.colorbar(image)
    return figure


def plot_contact_discontinuity() -> Figure:
    """The Euler problem with the paper's numbers of training points, and two density profiles."""
    figure, (domain_axis, profile_axis) = create_narrow_panels(1, 2, height=2.9)
    rng = np.random.default_rng(0)
    t = np.array([0.0, 2.0])
    front = 0.5 + 0.1 * t
    band = (front - BAND_HALF_WIDTH, front + BAND_HALF_WIDTH)
    domain_axis.fill_betweenx(t, *band, color=COLOURS[4], alpha=0.4, linewidth=0)
    domain_axis.plot(front, t, color=TRUTH_COLOUR)
    domain_axis.plot(rng.random(1000), 2 * rng.random(1000), ".", color="0.6", markersize=1.5)
    initial_points = (rng.random(60), np.zeros(60))
    boundary_points = (rng.integers(2, size=60), 2 * rng.random(60))
    for points in (initial_points, boundary_points):
        domain_axis.plot(*points, ".", color=COLOURS[0], markersize=4)
    text_options = {"ha": "center", "bbox": {"facecolor": "white", "edgecolor": "none"}}
    domain_axis.text(0.25, 1.0, "$\\rho = a$", **text_options)
    domain_axis.text(0.82, 0.5, "$\\rho = 1$", **text_options)
    domain_axis.set(title="Training points", xlabel="$x$", ylabel="$t$")

    x = np.linspace(0, 1, 1000)
    smooth_density = 3 - 2 * np.tanh((x - front[-1]) / 0.06)
    profile_axis.axvspan(band[0][-1], band[1][-1], color=COLOURS[4], alpha=0.4, linewidth=0)
    profile_axis.plot(x, np.where(x < front[-1], 5, 1), color=TRUTH_COLOUR, label="Exact")
    profile_axis.plot(x, smooth_density, color=COLOURS[1], label="Smeared")
    profile_axis.set(title="Density at $t = 2$, for $a = 5$", xlabel="$x$")
    profile_axis.legend(loc="lower left")
    return figure


def plot_eikonal_solutions(radius: float = 0.6) -> Figure:
    """The signed distance to a circle, and two other solutions of the equation along y = 0."""
    figure, (map_axis, section_axis) = create_narrow_panels(1, 2, height=2.9, width_ratios=(2, 3))
    x = np.linspace(-1, 1, 401)
    map_axis.contourf(x, x, radius - np.hypot(x[:, None], x), 12, cmap=MAGNITUDE_COLOUR_MAP)
    angle = np.linspace(0, 2 * np.pi, 100)
    map_axis.plot(radius * np.cos(angle), radius * np.sin(angle), ".", color="white", markersize=2)
    map_axis.set(title="Signed distance $s$", xlabel="$x$", ylabel="$y$", aspect="equal")

    distance = radius - np.abs(x)
    section_axis.plot(x, distance, color=TRUTH_COLOUR, linewidth=2.5, label="$s$")
    section_axis.plot(x, -distance, color=COLOURS[0], label="$-s$")
    section_axis.plot(x, np.abs(distance), "--", color=COLOURS[4], label="$|s|$")
    section_axis.axhline(0, color=BASELINE_COLOUR, linewidth=0.8, zorder=0)
    section_axis.set(title="Three solutions, along $y = 0$", xlabel="$x$")
    figure.legend(loc="outside lower right", ncols=3)
    return figure
