"""The effect of a treatment on a quantile of the outcome."""

from assumptio.errors import InputError
from assumptio.language.declaration import check_number, declaration
from assumptio.language.estimands import Effect
from assumptio.language.terms import P, Quantity


@declaration
class QTE(Effect):
    """The quantile treatment effect: a quantile of Y(treated), less the same quantile of Y(control).

    It compares two distributions. It is not a quantile of the units' own effects.

    Parameters
    ----------
    treatment, outcome : str
        Nodes of the graph.
    q : float, default 0.5
        The quantile's level, between 0 and 1.
    contrast : tuple, default (0, 1)
        The control level, then the treated level.
    given : event, optional
        A subgroup.

    Notes
    -----
    The quantile is the least y at which the distribution function reaches ``q``.

    References
    ----------
    Firpo, S. (2007). Efficient semiparametric estimation of quantile treatment effects.
    Econometrica 75, 259-276.

    Examples
    --------
    >>> table = pd.DataFrame({"t": [0, 0, 0, 1, 1, 1], "y": [1, 2, 3, 2, 5, 9]})
    >>> asm.Study("t -> y", asm.QTE("t", "y", q=0.5), data=table).bounds().pieces
    ((3.0, 3.0),)
    """

    q: float = 0.5

    def __post_init__(self) -> None:
        super().__post_init__()
        self._store(q=check_number("q", self.q, 0, 1))
        if self.q in (0, 1):
            raise InputError(f"q must lie strictly between 0 and 1; got {self.q:g}")

    @property
    def label(self) -> str:
        return super().label.replace("QTE of", f"{self.q:g}-quantile effect of", 1)

    def distribution(self, arm: int, value: float) -> Quantity:
        """Return the distribution function at a value, under the control (0) or the treated level (1)."""
        return P(self._under(arm) <= value, self._among())

    @property
    def quantity(self) -> Quantity:
        """A quantile is no mean, so this is the difference in the distributions at 0, which names all."""
        return self.distribution(1, 0) - self.distribution(0, 0)
