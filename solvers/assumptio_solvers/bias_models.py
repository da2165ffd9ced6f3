"""The arithmetic of misreading and of a binary confounder. It runs on numbers, arrays or symbols."""

from typing import Any


def reading_chance(recorded: int, true: int, sensitivity: Any, specificity: Any) -> Any:
    """Return the probability that a 0/1 variable with one true value is recorded as another."""
    right = sensitivity if true else specificity
    return right if recorded == true else 1 - right


def true_shares(recorded: int, sensitivity: Any, specificity: Any) -> list[Any]:
    """Return what a unit with this record counts for, at the true values 0 and 1 (Barron 1977)."""
    positive = (recorded - 1 + specificity) / (sensitivity + specificity - 1)
    return [1 - positive, positive]


def unseen_factors(ratio: Any, control: Any, treated: Any) -> tuple[Any, Any]:
    """Return what multiplies the unseen risks under control and under treatment.

    A binary confounder multiplies the risk by ``ratio``, and has these prevalences in the two arms.
    """
    imbalance = (1 + (ratio - 1) * treated) / (1 + (ratio - 1) * control)
    return imbalance, 1 / imbalance
