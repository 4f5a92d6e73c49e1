"""A figure of several claims' effects and verdicts."""

import math
from collections.abc import Sequence

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from mfop.plots.style import BASELINE_COLOUR, COLOURS, TRUTH_COLOUR, create_panels
from mfop.study import Claim

_VERDICT_COLOURS = {
    "holds": COLOURS[0],
    "holds, but smaller": COLOURS[0],
    "does not hold": COLOURS[1],
}
_ROW_INCHES = 0.36


def plot_effects(labelled_claims: Sequence[tuple[str, Claim]]) -> Figure:
    """One row for each claim that has an interval: its effect, verdict, recipe and budget."""
    rows = []
    for label, claim in labelled_claims:
        effect = claim.effect()
        if effect is not None and effect.pairs > 1:
            rows.append((label, claim, effect))

    figure, axis = create_panels(height=0.8 + _ROW_INCHES * len(rows))
    for y, (_, claim, effect) in enumerate(rows):
        verdict = claim.verdict()
        colour = _VERDICT_COLOURS.get(verdict, BASELINE_COLOUR)
        axis.plot([effect.low, effect.high], [y, y], color=colour, linewidth=2)
        axis.plot(effect.value, y, "o", color=colour, markersize=6)
        axis.plot(claim.claimed, y, "D", color=TRUTH_COLOUR, markerfacecolor="white", zorder=1.9)
        _draw_verdict(axis, y, verdict, claim.conditions, colour)

    axis.plot(math.nan, "D", color=TRUTH_COLOUR, markerfacecolor="white", label="The paper")
    axis.plot(math.nan, "o-", color=TRUTH_COLOUR, label="Ours, with its 95% interval")
    axis.axvline(0, color=BASELINE_COLOUR, linewidth=0.8, zorder=0)
    axis.set_yticks(range(len(rows)), [label for label, *_ in rows])
    axis.set(xlabel="Reduction in test error", ylim=(len(rows) - 0.5, -0.5))
    axis.xaxis.set_major_formatter(PercentFormatter(1))
    axis.grid(axis="y", color="0.92")
    axis.legend(loc="lower center", bbox_to_anchor=(0.5, 0.99), ncols=2, borderaxespad=0)
    return figure


def _draw_verdict(axis: Axes, y: float, verdict: str, conditions: str, colour: str) -> None:
    transform = axis.get_yaxis_transform()
    axis.text(1.01, y, verdict, color=colour, va="baseline", transform=transform)
    axis.text(1.01, y + 0.1, conditions, color="0.35", size=8, va="top", transform=transform)
