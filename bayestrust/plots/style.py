"""Colours and labels that all plots share."""

from matplotlib import pyplot as plt
from matplotlib.axes import Axes

from bayestrust.core.display import printable
from bayestrust.core.errors import InputError

# Okabe and Ito's palette, which stays distinct under the common forms of colour blindness.
BLUE = "#0072B2"
VERMILION = "#D55E00"
GREEN = "#009E73"
ORANGE = "#E69F00"
PURPLE = "#CC79A7"
SKY = "#56B4E9"
GREY = "#777777"
PALETTE = (BLUE, VERMILION, GREEN, ORANGE, PURPLE, SKY, GREY)
# A shortened label keeps this many characters of its end, where similar ids tend to differ.
_LABEL_END = 8


def axes(ax: Axes | None, width: float = 6.4, height: float = 3.8) -> Axes:
    """The caller's axes, or new ones that make room for their labels."""
    if ax is None:
        ax = plt.subplots(figsize=(width, height), layout="constrained")[1]
        ax.spines[["top", "right"]].set_visible(False)
    return ax


def check_result(result: object, kind: str) -> None:
    """Refuse a result whose class is not named `kind`. By name, a plot imports no other area."""
    if kind not in [base.__name__ for base in type(result).__mro__]:
        raise InputError(f"this plot takes a result of type {kind}; got {type(result).__name__}")


def label(value: object, width: int = 28) -> str:
    """Users' text as a label: shortened in the middle, and never read as mathematics."""
    text = printable(value)
    if len(text) > width:
        text = f"{text[: width - _LABEL_END - 1]}…{text[-_LABEL_END:]}"
    return text.replace("$", r"\$")
