"""One colour-blind-safe style for every figure."""

from typing import Any

import matplotlib as mpl
import matplotlib.pyplot as plt
from matplotlib.figure import Figure

# Okabe and Ito's palette, without its yellow.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#555555")
TRUTH_COLOUR = "#000000"
BASELINE_COLOUR = "#777777"
SIGNED_COLOUR_MAP = "RdBu_r"  # colour maps for fields that change sign, and for magnitudes
MAGNITUDE_COLOUR_MAP = "viridis"
FIGURE_WIDTH = 7.6  # inches; fills the book's column
NARROW_FIGURE_WIDTH = 6.0  # inches; its text stays legible on a phone


def use_style() -> None:
    """Set Matplotlib's defaults for this process. Each chapter calls it once."""
    settings: Any = {
        "axes.prop_cycle": mpl.rcsetup.cycler(color=COLOURS),
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.titlesize": 10,
        "figure.dpi": 130,
        "figure.figsize": (NARROW_FIGURE_WIDTH, 3.0),
        "figure.constrained_layout.use": True,
        "font.size": 9.5,
        "legend.frameon": False,
        "legend.fontsize": 8.5,
        "lines.linewidth": 1.5,
        "lines.markersize": 4.5,
    }
    mpl.rcParams.update(settings)


def create_panels(
    row_count: int = 1, column_count: int = 1, *, height: float = 3.0, **options: Any
) -> tuple[Figure, Any]:
    """`plt.subplots` at the width of the book's column; `height` is the figure's, in inches."""
    return plt.subplots(row_count, column_count, figsize=(FIGURE_WIDTH, height), **options)


def create_narrow_panels(
    row_count: int = 1, column_count: int = 1, *, height: float = 3.0, **options: Any
) -> tuple[Figure, Any]:
    """`create_panels` at `NARROW_FIGURE_WIDTH`, for one or two columns."""
    return plt.subplots(row_count, column_count, figsize=(NARROW_FIGURE_WIDTH, height), **options)
