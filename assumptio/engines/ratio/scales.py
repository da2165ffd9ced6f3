"""The bias factor, the E-value, and each published scale as an approximate risk ratio.

The conversions are those of VanderWeele and Ding (2017).
"""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from assumptio.data.summaries import Published
from assumptio.estimation.omitted import first_root
from assumptio_solvers.arrays import Floats

PER_DEVIATION = 0.91  # the log risk ratio for a standardised difference of 1


def bias_factor(a: Any, b: Any) -> Any:
    """Return ab / (a + b - 1), also where either is infinite."""
    with np.errstate(divide="ignore"):
        return np.divide(1, 1 / a + (1 - 1 / a) / b)


def e_value(factor: float) -> float:
    """Return the two equal risk ratios that make this bias factor."""
    return float(factor + np.sqrt(factor) * np.sqrt(max(factor - 1, 0)))


def steps_to_factor(origin: Floats, direction: Floats, factor: float) -> float | None:
    """Return the least s at which ``origin + s * direction`` has this bias factor."""
    if (direction < 0).any() or not np.isfinite([*origin, factor]).all() or factor > 1e100:
        return None
    a, b = origin
    a_step, b_step = direction
    linear = a_step * (b - factor) + b_step * (a - factor)
    return float(first_root(a_step * b_step, linear, factor * (a + b - 1) - a * b))


def _common_hazard(log_hazard: Floats) -> Floats:
    root = np.exp(np.clip(log_hazard, -1400, 1400) / 2)
    return np.log(np.expm1(-np.log(2) * root) / np.expm1(-np.log(2) / root))


@dataclass(frozen=True)
class Scale:
    """A way to a log risk ratio: ``slope`` times a log ratio or a difference, or a hazard's own."""

    kind: Literal["ratio", "difference", "hazard"] = "ratio"
    slope: float = 1.0
    note: str = ""

    @classmethod
    def of(cls, result: Published) -> "Scale":
        if result.scale == "RR":
            return cls()
        if result.scale in ("OR", "HR") and result.rare:
            name = "odds" if result.scale == "OR" else "hazard"
            return cls(note=f"The outcome is rare, so its {name} ratio is treated as a risk ratio.")
        common = "The outcome is common, so the risk ratio is taken to be"
        if result.scale == "OR":
            return cls("ratio", 0.5, f"{common} the square root of the odds ratio.")
        if result.scale == "HR":
            return cls("hazard", note=f"{common} (1 - 0.5^sqrt(HR)) / (1 - 0.5^sqrt(1/HR)).")
        unit = 1.0 if result.scale == "SMD" or result.sd is None else result.sd
        note = (
            "The risk ratio is taken to be exp(0.91 d), for a difference of d standard deviations."
        )
        return cls("difference", PER_DEVIATION / unit, note)

    def log_risk(self, values: Any) -> Floats:
        """Return the log risk ratio that stands for each value."""
        if self.kind == "difference":
            return self.slope * np.asarray(values)
        with np.errstate(divide="ignore"):
            logs = np.log(np.maximum(values, 0.0))
        return _common_hazard(logs) if self.kind == "hazard" else self.slope * logs

    def times(self, values: Any, factor: Floats, power: int) -> Floats:
        """Return the values whose risk ratio is ``factor ** power`` times that of ``values``."""
        with np.errstate(over="ignore", divide="ignore", invalid="ignore"):
            if self.kind == "difference":
                return values + power * np.log(factor) / self.slope
            if self.kind == "ratio":
                return values * factor ** (power / self.slope)
            wanted = np.clip(self.log_risk(values) + power * np.log(factor), -600, 600)
            logs = 2 * wanted
            for _ in range(30):  # the slope stays near 0.6, so each step cuts the error fourfold
                logs = logs + (wanted - _common_hazard(logs)) / 0.6
            return np.where(factor == 1, values, np.exp(logs))
