"""The axes to draw on, and a legend that keeps users' labels as text."""

from weakref import WeakKeyDictionary

from matplotlib import pyplot
from matplotlib.artist import Artist
from matplotlib.axes import Axes

# The labels of the curves drawn here, so that a later call on the same axes keeps them as text.
LABELS: WeakKeyDictionary[Artist, str] = WeakKeyDictionary()


def axes_for(ax: Axes | None) -> Axes:
    return pyplot.subplots(layout="constrained")[1] if ax is None else ax


def show_legend(ax: Axes) -> None:
    """Show labels as typed: matplotlib reads "$" as mathematics, and hides one that starts "_"."""
    others = [each for each in ax.get_legend_handles_labels()[0] if each not in LABELS]
    handles = [*others, *(line for line in ax.lines if line in LABELS)]
    legend = ax.legend(handles, [""] * len(handles))
    for handle, text in zip(handles, legend.get_texts(), strict=True):
        if handle in LABELS:
            text.set(text=LABELS[handle], parse_math=False, usetex=False)
        else:
            text.set_text(handle.get_label())
