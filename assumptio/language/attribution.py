"""Probabilities of causation: whether a treatment was needed for an outcome, or enough."""

from assumptio.language.declaration import declaration
from assumptio.language.estimands import Effect
from assumptio.language.terms import P, Quantity, Var


@declaration
class PN(Effect):
    """The probability of necessity, P(Y(control) = 0 | treated, Y = 1) (Tian and Pearl 2000).

    Parameters
    ----------
    treatment, outcome : str
        Nodes of the graph.
    contrast : tuple
        The two levels compared, as (control, treated).
    given : event, optional
        A subgroup, such as ``Var("sex") == 1``.

    References
    ----------
    Tian and Pearl (2000). Probabilities of causation: bounds and identification. Annals of
    Mathematics and Artificial Intelligence 28.

    Examples
    --------
    >>> print(asm.PN("t", "y").quantity)
    P(y(t=0) = 0 | t = 1 and y = 1)
    """

    _null = None

    @property
    def quantity(self) -> Quantity:
        return P(self._under(0) == 0, self._among(self._received(1) & (Var(self.outcome) == 1)))


@declaration
class PS(Effect):
    """The probability of sufficiency, P(Y(treated) = 1 | control, Y = 0) (Tian and Pearl 2000).

    Parameters
    ----------
    treatment, outcome : str
        Nodes of the graph.
    contrast : tuple
        The two levels compared, as (control, treated).
    given : event, optional
        A subgroup, such as ``Var("sex") == 1``.

    References
    ----------
    Tian and Pearl (2000). Probabilities of causation: bounds and identification. Annals of
    Mathematics and Artificial Intelligence 28.

    Examples
    --------
    >>> print(asm.PS("t", "y").quantity)
    P(y(t=1) = 1 | t = 0 and y = 0)
    """

    _null = None

    @property
    def quantity(self) -> Quantity:
        return P(self._under(1) == 1, self._among(self._received(0) & (Var(self.outcome) == 0)))


@declaration
class PNS(Effect):
    """The probability of necessity and sufficiency, P(Y(treated) = 1, Y(control) = 0).

    Parameters
    ----------
    treatment, outcome : str
        Nodes of the graph.
    contrast : tuple
        The two levels compared, as (control, treated).
    given : event, optional
        A subgroup, such as ``Var("sex") == 1``.

    References
    ----------
    Tian and Pearl (2000). Probabilities of causation: bounds and identification. Annals of
    Mathematics and Artificial Intelligence 28.

    Examples
    --------
    >>> print(asm.PNS("t", "y").quantity)
    P(y(t=1) = 1 and y(t=0) = 0)
    """

    _null = None

    @property
    def quantity(self) -> Quantity:
        return P((self._under(1) == 1) & (self._under(0) == 0), self._among())
