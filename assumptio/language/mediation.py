"""Effects that run through, or around, one mediator or several taken together."""

from collections.abc import Mapping
from dataclasses import KW_ONLY
from typing import Any

from assumptio.errors import InputError, listing
from assumptio.language.declaration import Level, check_names, check_value, declaration
from assumptio.language.estimands import Effect
from assumptio.language.terms import E, Quantity, Term, Var


def check_mediators(given: Any) -> str | tuple[str, ...]:
    """Return one mediator's name, or a tuple of several."""
    if not (names := check_names("The mediator", given)):
        raise InputError("Name at least one mediator.")
    return names if len(names) > 1 else names[0]


@declaration
class Mediated(Effect):
    """An effect that runs through, or around, a mediator. ``at`` is the level held.

    Several mediators count as one: a path through any of them is indirect (VanderWeele and
    Vansteelandt 2014).
    """

    mediator: Any
    _: KW_ONLY
    at: Any = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self._store(mediator=check_mediators(self.mediator))
        if {self.treatment, self.outcome}.intersection(self.mediators):
            raise InputError("The mediator must differ from the treatment and the outcome.")
        if self.at is not None:
            self._store(at=self._checked(self.at))

    def _checked(self, at: Any) -> Any:
        return check_value("at", at)

    @property
    def mediators(self) -> tuple[str, ...]:
        return check_names("The mediator", self.mediator)

    def _nested(self, treatment: Level, through: Level) -> Term:
        mediators = {name: Var(name)(**{self.treatment: through}) for name in self.mediators}
        return Var(self.outcome)(**{self.treatment: treatment}, **mediators)


@declaration
class NIE(Mediated):
    """The natural indirect effect, E[Y(at, M(treated)) - Y(at, M(control))] (Pearl 2001).

    Parameters
    ----------
    treatment, outcome : str
        Nodes of the graph.
    mediator : str or list of str
        With several, the effect is that through any of them.
    contrast : tuple
        The two levels compared, as (control, treated).
    given : event, optional
        A subgroup, such as ``Var("sex") == 1``.
    at : level, optional
        The level at which the treatment is held. The default is the treated level, so that the
        default NIE and NDE add up to the ATE.

    References
    ----------
    Pearl (2001). Direct and indirect effects. Uncertainty in Artificial Intelligence 17.

    Examples
    --------
    >>> print(asm.NIE("t", "y", mediator="m").quantity)
    E(y(m=m(t=1), t=1) - y(m=m(t=0), t=1))
    """

    @property
    def held(self) -> Level:
        return self.contrast[1] if self.at is None else self.at

    @property
    def quantity(self) -> Quantity:
        control, treated = (self._nested(self.held, level) for level in self.contrast)
        return E(treated - control, self._among())


@declaration
class NDE(Mediated):
    """The natural direct effect, E[Y(treated, M(at)) - Y(control, M(at))] (Pearl 2001).

    Parameters
    ----------
    treatment, outcome : str
        Nodes of the graph.
    mediator : str or list of str
        With several, the effect is that around all of them.
    contrast : tuple
        The two levels compared, as (control, treated).
    given : event, optional
        A subgroup, such as ``Var("sex") == 1``.
    at : level, optional
        The treatment under which the mediator is set. The default is the control level.

    References
    ----------
    Pearl (2001). Direct and indirect effects. Uncertainty in Artificial Intelligence 17.

    Examples
    --------
    >>> print(asm.NDE("t", "y", mediator="m").quantity)
    E(y(m=m(t=0), t=1) - y(m=m(t=0), t=0))
    """

    @property
    def held(self) -> Level:
        return self.contrast[0] if self.at is None else self.at

    @property
    def quantity(self) -> Quantity:
        control, treated = (self._nested(level, self.held) for level in self.contrast)
        return E(treated - control, self._among())


@declaration
class CDE(Mediated):
    """The controlled direct effect, E[Y(treated, at) - Y(control, at)] (Pearl 2001).

    Parameters
    ----------
    treatment, outcome : str
        Nodes of the graph.
    mediator : str or list of str
        One mediator, or several taken together.
    contrast : tuple
        The two levels compared, as (control, treated).
    given : event, optional
        A subgroup, such as ``Var("sex") == 1``.
    at : level or mapping, optional
        The level at which the mediator is held; 0 by default. For several mediators, give one level
        for all or a level for each.

    References
    ----------
    Pearl (2001). Direct and indirect effects. Uncertainty in Artificial Intelligence 17.

    Examples
    --------
    >>> print(asm.CDE("t", "y", mediator="m", at=1).quantity)
    E(y(m=1, t=1) - y(m=1, t=0))
    """

    def _checked(self, at: Any) -> Any:
        if isinstance(at, tuple) and all(isinstance(each, tuple) for each in at):
            at = dict(at)
        if not isinstance(at, Mapping):
            return check_value("at", at)
        if set(at) != set(self.mediators):
            raise InputError(f"at must give a level for each of {listing(self.mediators)}.")
        return tuple((name, check_value("at", at[name])) for name in self.mediators)

    @property
    def levels(self) -> dict[str, Level]:
        """The level at which each mediator is held."""
        if isinstance(self.at, tuple):
            return dict(self.at)
        return dict.fromkeys(self.mediators, 0 if self.at is None else self.at)

    @property
    def quantity(self) -> Quantity:
        control, treated = (
            Var(self.outcome)(**{self.treatment: level}, **self.levels) for level in self.contrast
        )
        return E(treated - control, self._among())
