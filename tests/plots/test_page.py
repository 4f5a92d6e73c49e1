"""Source code and diagrams for the book's pages."""

import matplotlib.pyplot as plt
import pytest

from mfop.plots.diagrams import create_diagram, draw_box
from mfop.plots.page import get_source


class Example:
    """One line.

    Parameters
    ----------
    factor : float
    """

    def scale_value(self, value):
        """Summary.

        Detail.

        Returns
        -------
        float
        """
        return 2 * value  # A comment.


def test_source_keeps_the_code_and_drops_docstring_sections():
    assert get_source(Example.scale_value).splitlines() == [
        "def scale_value(self, value):",
        '    """Summary.',
        "",
        "    Detail.",
        '    """',
        "    return 2 * value  # A comment.",
    ]
    assert get_source(Example).startswith('class Example:\n    """One line."""\n\n    def scale')
    assert "Returns" not in get_source(Example)


def test_a_box_grows_to_hold_its_text():
    figure, axis = create_diagram()
    short_box = draw_box(axis, "x", 2, 2, width=1.5)
    long_box = draw_box(axis, "a much longer text", 8, 2, "trained", width=1.5)
    assert short_box.right == (2.75, 2)
    assert long_box.width > 2.5
    with pytest.raises(ValueError, match="Unknown kind 'traned'"):
        draw_box(axis, "x", 2, 2, "traned")
    plt.close(figure)
