"""Evidence in words."""

import math
from collections.abc import Sequence

# Kass and Raftery's (1995) bounds on the Bayes factor; they call the second grade "positive".
_GRADES = ((150, "very strong"), (20, "strong"), (3, "moderate"))


def evidence_grade(log_bayes_factor: float) -> str:
    """The strength of the evidence, on whichever side it is."""
    size = abs(log_bayes_factor)
    return next((word for bound, word in _GRADES if size >= math.log(bound)), "weak")


def listed(names: Sequence[object]) -> str:
    """Up to five names, quoted, as in a sentence."""
    shown = [f"'{name}'" for name in names[:5]] + [f"{len(names) - 5} more"] * (len(names) > 5)
    return " and ".join(filter(None, [", ".join(shown[:-1]), shown[-1]]))


def format_probability(probability: float) -> str:
    """A probability that never rounds to certainty."""
    if probability > 0.999:
        return "over 0.999"
    return "under 0.001" if probability < 0.001 else f"{probability:.3f}"
