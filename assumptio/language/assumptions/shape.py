"""Shape restrictions, which narrow an identified set without closing it to a point."""

from collections.abc import Iterable
from dataclasses import KW_ONLY
from typing import Any

from assumptio.errors import InputError
from assumptio.language.assumptions.base import Assumption, Shape
from assumptio.language.declaration import check_name, check_names, declaration
from assumptio.language.estimands import Estimand
from assumptio.language.terms import Inequality, check_event

_MOST_NAMED = 3  # conditioning variables that a title lists


def _conditions(given: Any, own: str | None = None) -> tuple[str, ...] | None:
    names = None if given is None else tuple(sorted(check_names("given", given)))
    if names and own in names:
        raise InputError(f"{own!r} cannot be among the variables that it is given.")
    return names


def _within(given: tuple[str, ...] | None) -> str:
    return f", within each level of {', '.join(given)}" if given else ""


@declaration
class MTR(Shape):
    """Monotone treatment response: Y(t) never falls as t rises, for any unit (Manski 1997).

    Parameters
    ----------
    decreasing : bool
        Whether the direction is the opposite.

    References
    ----------
    Manski (1997). Monotone treatment response. Econometrica 65(6).

    Examples
    --------
    >>> table = pd.DataFrame({"t": [0, 0, 1, 1], "y": [0, 1, 1, 1]})
    >>> study = asm.Study("t -> y; t <-> y", asm.ATE("t", "y"), data=table, assume=[asm.MTR()])
    >>> study.bounds().pieces
    ((0.0, 0.75),)
    """

    source = "Manski 1997"

    @property
    def words(self) -> str:
        return f"more treatment never {'raises' if self.decreasing else 'lowers'} a unit's outcome"

    @property
    def title(self) -> str:
        return "monotone treatment response" + " (decreasing)" * self.decreasing


@declaration
class MTS(Shape):
    """Monotone treatment selection: E[Y(t) | T = d, given] never falls as d rises.

    Parameters
    ----------
    decreasing : bool
        Whether the direction is the opposite.
    given : list of str, optional
        The covariates within which it holds, or ``()`` for the whole population. It must be stated
        if the graph has other variables, since neither form implies the other (Lafférs 2013).

    References
    ----------
    Manski and Pepper (2000). Monotone instrumental variables: with an application to the returns to
    schooling. Econometrica 68(4).

    Examples
    --------
    >>> table = pd.DataFrame({"t": [0, 0, 1, 1], "y": [0, 1, 1, 1]})
    >>> study = asm.Study("t -> y; t <-> y", asm.ATE("t", "y"), data=table, assume=[asm.MTS()])
    >>> study.bounds().pieces
    ((-0.25, 0.5),)
    """

    _: KW_ONLY
    given: tuple[str, ...] | None = None
    source = "Manski and Pepper 2000"

    def __post_init__(self) -> None:
        self._store(given=_conditions(self.given))

    @property
    def variables(self) -> tuple[str, ...]:
        return self.given or ()

    @property
    def words(self) -> str:
        return (
            f"those who take more treatment would on average have outcomes at least as "
            f"{'low' if self.decreasing else 'high'} under any treatment{_within(self.given)}"
        )

    @property
    def title(self) -> str:
        given = f" given {' and '.join(self.given)}" if self.given else ""
        if len(self.given or ()) > _MOST_NAMED:
            given = " given the covariates"
        return "monotone treatment selection" + " (decreasing)" * self.decreasing + given


@declaration
class MIV(Shape):
    """A monotone instrument: E[Y(t) | variable, given] never falls as ``variable`` rises.

    Parameters
    ----------
    variable : str
        The monotone instrument's node.
    decreasing : bool
        Whether the direction is the opposite.
    given : list of str, optional
        The covariates within which it holds. The default is the variable's measured causes.

    References
    ----------
    Manski and Pepper (2000). Monotone instrumental variables: with an application to the returns to
    schooling. Econometrica 68(4).

    Examples
    --------
    >>> table = pd.DataFrame({"v": [0, 0, 1, 1], "t": [1, 1, 0, 1], "y": [1, 1, 0, 1]})
    >>> study = asm.Study("v -> {t y}; t -> y; t <-> y", asm.ATE("t", "y"), data=table)
    >>> study.assuming(asm.MIV("v")).bounds().pieces
    ((0.5, 1.0),)
    """

    variable: str
    _: KW_ONLY
    given: tuple[str, ...] | None = None
    source = "Manski and Pepper 2000"

    def __post_init__(self) -> None:
        self._store(given=_conditions(self.given, check_name("The variable", self.variable)))

    @property
    def variables(self) -> tuple[str, ...]:
        return self.variable, *(self.given or ())

    @property
    def words(self) -> str:
        return (
            f"those with more {self.variable} would on average have outcomes at least as "
            f"{'low' if self.decreasing else 'high'} under any treatment{_within(self.given)}"
        )

    @property
    def title(self) -> str:
        return f"{self.variable} as a monotone instrument" + " (decreasing)" * self.decreasing


@declaration
class MeanIndependent(Assumption):
    """E[Y(t) | variable, given] does not depend on ``variable`` (Manski 1990).

    Parameters
    ----------
    variable : str
        The instrument's node.
    given : list of str, optional
        The covariates within which it holds. The default is the variable's measured causes.

    References
    ----------
    Manski (1990). Nonparametric bounds on treatment effects. American Economic Review 80(2).

    Examples
    --------
    >>> table = pd.DataFrame({"z": [0, 0, 1, 1], "t": [0, 0, 1, 1], "y": [0, 1, 1, 1]})
    >>> study = asm.Study("z -> {t y}; t -> y; t <-> y", asm.ATE("t", "y"), data=table)
    >>> study.assuming(asm.MeanIndependent("z")).bounds().pieces
    ((0.5, 0.5),)
    """

    variable: str
    _: KW_ONLY
    given: tuple[str, ...] | None = None
    refutable = True
    source = "Manski 1990"

    def __post_init__(self) -> None:
        self._store(given=_conditions(self.given, check_name("The variable", self.variable)))

    @property
    def variables(self) -> tuple[str, ...]:
        return self.variable, *(self.given or ())

    @property
    def words(self) -> str:
        return (
            f"the mean outcome under any treatment is the same at every level of {self.variable}"
            f"{_within(self.given)}"
        )

    def implies(self, estimand: Estimand) -> Iterable[Assumption]:
        return [MIV(self.variable, given=self.given, decreasing=way) for way in (False, True)]

    @property
    def title(self) -> str:
        return f"mean independence of {self.variable}"


@declaration
class Instrument(Assumption):
    """``variable`` is an instrument, whatever the graph draws (Balke and Pearl 1997).

    Given its measured causes it is as good as randomised, and it affects the outcome only
    through the treatment. An instrument that the graph already shows needs no declaring.

    Parameters
    ----------
    variable : str
        The instrument's node.

    References
    ----------
    Balke and Pearl (1997). Bounds on treatment effects from studies with imperfect compliance.
    Journal of the American Statistical Association 92(439).

    Examples
    --------
    >>> asm.MIV("z") in asm.Instrument("z").implies(asm.ATE("t", "y"))
    True
    """

    variable: str
    refutable = True
    source = "Balke and Pearl 1997"

    def __post_init__(self) -> None:
        check_name("The instrument", self.variable)

    @property
    def variables(self) -> tuple[str, ...]:
        return (self.variable,)

    @property
    def words(self) -> str:
        return (
            f"{self.variable} is as good as randomised, and affects the outcome only through "
            "the treatment"
        )

    def implies(self, estimand: Estimand) -> Iterable[Assumption]:
        in_means = MeanIndependent(self.variable)
        return [in_means, *in_means.implies(estimand)]

    @property
    def title(self) -> str:
        return f"{self.variable} as an instrument"


@declaration
class Monotone(Shape):
    """Raising ``a`` never lowers ``b``, for any unit and however b's other causes are set.

    Covariates that precede everything in question stay at the unit's own values.

    On an instrument and a treatment it says that there are no defiers (Imbens and Angrist 1994).

    Parameters
    ----------
    a, b : str
        The cause and its effect.
    decreasing : bool
        Whether the direction is the opposite.

    References
    ----------
    Imbens and Angrist (1994). Identification and estimation of local average treatment effects.
    Econometrica 62(2).

    Examples
    --------
    >>> asm.Monotone("offer", "uptake").words
    "raising offer never lowers a unit's uptake"
    """

    a: str
    b: str

    def __post_init__(self) -> None:
        if check_name("A cause", self.a) == check_name("An effect", self.b):
            raise InputError(f"Monotone needs two different variables; got {self.a!r} twice.")

    @property
    def variables(self) -> tuple[str, ...]:
        return self.a, self.b

    @property
    def words(self) -> str:
        way = "raises" if self.decreasing else "lowers"
        return f"raising {self.a} never {way} a unit's {self.b}"

    @property
    def title(self) -> str:
        return f"a monotone effect of {self.a} on {self.b}"


@declaration
class Always(Assumption):
    """An event, counterfactual or not, holds for every unit (Balke and Pearl 1994).

    Parameters
    ----------
    event : event
        A comparison of terms that are made from ``Var``.

    References
    ----------
    Balke and Pearl (1994). Counterfactual probabilities: computational methods, bounds and
    applications. Uncertainty in Artificial Intelligence 10.

    Examples
    --------
    >>> asm.Always(asm.Var("uptake")(offer=0) == 0).words
    'uptake(offer=0) = 0 for every unit'
    """

    event: Any
    refutable = True

    def __post_init__(self) -> None:
        self._store(event=check_event("The argument of Always", self.event))

    @property
    def variables(self) -> tuple[str, ...]:
        return tuple(self.event.variables)

    @property
    def words(self) -> str:
        return f"{self.event} for every unit"


@declaration
class Restrict(Assumption):
    """A convex inequality or a linear equation in E and P terms, with arithmetic, ``abs`` and powers.

    Parameters
    ----------
    inequality : inequality
        A comparison of ``E`` and ``P`` terms, by ``<=``, ``>=`` or ``==``. Any ``Parameter`` in it
        becomes one of the model's, and the restriction may then be given to ``relax``.

    References
    ----------
    Manski (2003). Partial Identification of Probability Distributions. Springer.

    Examples
    --------
    >>> table = pd.DataFrame({"t": [0, 0, 1, 1], "y": [0, 1, 1, 1]})
    >>> study = asm.Study("t -> y; t <-> y", asm.ATE("t", "y"), data=table)
    >>> study.assuming(asm.Restrict(asm.E(asm.Var("y")(t=0)) >= 0.5)).bounds().pieces
    ((-0.25, 0.5),)
    """

    inequality: Inequality
    refutable = True

    def __post_init__(self) -> None:
        given = self.inequality
        sides = (given.smaller, given.larger) if isinstance(given, Inequality) else ()
        ops = {node.op for side in sides for node in side.walk()}
        if "var" not in ops or ops & {"cov", "coef", "noise"}:
            raise InputError(
                "Restrict takes an inequality in asm.E and asm.P terms, written with <=, >= or ==, "
                f"such as asm.P(Y(T=1) < Y(T=0)) <= 0.1; got {given!r}"
            )

    @property
    def inequalities(self) -> tuple[Inequality, ...]:
        """What it says, as inequalities: two for an equation."""
        given = self.inequality
        return (given, Inequality(given.larger, given.smaller)) if given.equal else (given,)

    @property
    def variables(self) -> tuple[str, ...]:
        sides = self.inequality.smaller, self.inequality.larger
        return tuple(dict.fromkeys(name for side in sides for name in side.variables))

    @property
    def words(self) -> str:
        return str(self.inequality)
