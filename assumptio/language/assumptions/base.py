"""The base of all assumptions, those that a graph implies, and the most general declared ones."""

import math
from collections.abc import Iterable
from dataclasses import KW_ONLY
from enum import IntEnum
from typing import Any, ClassVar

from assumptio.errors import InputError
from assumptio.language.declaration import (
    Declaration,
    Level,
    check_name,
    check_names,
    check_number,
    check_value,
    declaration,
)
from assumptio.language.estimands import Estimand
from assumptio.language.parameters import Parameter


class Stage(IntEnum):
    """Where an assumption stands on the way from the rows to the effect.

    References
    ----------
    Fox, MacLehose and Lash (2021), Applying Quantitative Bias Analysis to Epidemiologic Data,
    chapter 12.

    Examples
    --------
    >>> asm.MissingAtRandom("y").stage < asm.MTR().stage
    True
    """

    ROWS = 0
    MEASUREMENT = 1
    SELECTION = 2
    MISSINGNESS = 3
    OVERLAP = 4
    IDENTIFICATION = 5
    STATED_BIAS = 6

    @property
    def words(self) -> str:
        return self.name.lower().replace("_", " ")


class Assumption(Declaration):
    """Something that a study takes to be true. ``refutable`` says whether data can contradict it.

    Examples
    --------
    >>> isinstance(asm.MTR(), asm.Assumption)
    True
    """

    refutable: ClassVar[bool] = False
    #: Whether it concerns the rows or the form of the regression, and not the size of the effect.
    about_estimation: ClassVar[bool] = False
    stage: ClassVar[Stage] = Stage.IDENTIFICATION
    #: The work that a paper cites for it, by authors and year.
    source: ClassVar[str] = ""

    @property
    def title(self) -> str:
        """Its name in the field, for a heading."""
        return f"the assumption that {self.words}"

    @property
    def variables(self) -> tuple[str, ...]:
        """The variables that it names, which must be in the graph."""
        return ()

    @property
    def words(self) -> str:
        """What it says, as a clause."""
        return repr(self)

    def implies(self, estimand: Estimand) -> Iterable["Assumption"]:
        """Return the assumptions that follow from this one, for the same conditioning set."""
        return ()


@declaration
class NoEdge(Assumption):
    """``a`` has no direct effect on ``b``: an exclusion restriction, read from the graph.

    Parameters
    ----------
    a, b : str
        Nodes of the graph.

    References
    ----------
    Pearl (2009). Causality, second edition. Cambridge University Press.

    Examples
    --------
    >>> study = asm.Study("z -> t -> y; t <-> y", asm.ATE("t", "y"))
    >>> asm.NoEdge("z", "y") in study.assumptions()
    True
    """

    a: str
    b: str
    refutable = True

    def __post_init__(self) -> None:
        if check_name("A cause", self.a) == check_name("An effect", self.b):
            raise InputError(f"NoEdge needs two different variables; got {self.a!r} twice.")

    @property
    def variables(self) -> tuple[str, ...]:
        return self.a, self.b

    @property
    def words(self) -> str:
        return f"{self.a} has no direct effect on {self.b}"

    @property
    def title(self) -> str:
        return f"the exclusion of a direct effect of {self.a} on {self.b}"


@declaration
class NoConfounding(Assumption):
    """``a`` and ``b`` share no unmeasured cause. The order of the two does not matter.

    Parameters
    ----------
    a, b : str
        Nodes of the graph.

    References
    ----------
    Pearl (2009). Causality, second edition. Cambridge University Press.

    Examples
    --------
    >>> asm.NoConfounding("y", "t") in asm.Study("t -> y", asm.ATE("t", "y")).assumptions()
    True
    """

    a: str
    b: str

    def __post_init__(self) -> None:
        pair = sorted(check_names("A variable", (self.a, self.b)))
        if len(pair) < 2:
            raise InputError(f"NoConfounding needs two different variables; got {self.a!r} twice.")
        self._store(a=pair[0], b=pair[1])

    @property
    def variables(self) -> tuple[str, ...]:
        return self.a, self.b

    @property
    def words(self) -> str:
        return f"{self.a} and {self.b} share no unmeasured cause"

    @property
    def title(self) -> str:
        return f"no confounding of {self.a} and {self.b}"


@declaration
class Positivity(Assumption):
    """Each level of the treatment can occur at every value of the covariates.

    Parameters
    ----------
    treatment : str
        The treatment's node.

    References
    ----------
    Rosenbaum and Rubin (1983). The central role of the propensity score in observational studies
    for causal effects. Biometrika 70(1).

    Examples
    --------
    >>> asm.Positivity("t") in asm.Study("x -> {t y}; t -> y", asm.ATE("t", "y")).assumptions()
    True
    """

    treatment: str
    refutable = True
    stage = Stage.OVERLAP

    @property
    def words(self) -> str:
        return f"each level of {self.treatment} can occur at every value of the covariates"


@declaration
class CrossWorld(Assumption):
    """The mediator under one treatment is independent of the outcome under another.

    Parameters
    ----------
    mediator : str
        The mediator's node.

    References
    ----------
    Pearl (2001). Direct and indirect effects. Uncertainty in Artificial Intelligence 17.

    Examples
    --------
    >>> asm.CrossWorld("sleep").refutable
    False
    """

    mediator: str

    @property
    def words(self) -> str:
        return f"{self.mediator} under one treatment is independent of the outcome under another"


@declaration
class Working(Assumption):
    """A working assumption that a method brings, stated in words."""

    statement: str

    @property
    def words(self) -> str:
        return self.statement


@declaration
class Linear(Assumption):
    """Each variable is linear in its causes, plus noise, so that effects are constant.

    Examples
    --------
    >>> study = asm.Study("t -> y", asm.ATE("t", "y"), assume=[asm.Linear()])
    >>> asm.Linear() in study.assumptions()
    True
    """

    refutable = about_estimation = True

    @property
    def words(self) -> str:
        return "each variable is linear in its causes, so effects are constant"

    @property
    def title(self) -> str:
        return "a linear model"


@declaration
class Support(Assumption):
    """Every potential outcome lies within a known range.

    It also covers missing outcomes, which then get worst-case bounds.

    Parameters
    ----------
    lo, hi : float or Parameter
        The least and the greatest outcome. Either may be infinite. A ``Parameter`` becomes one of
        the model's, and a symbol in its formula.

    References
    ----------
    Manski (1990). Nonparametric bounds on treatment effects. American Economic Review 80(2).

    Examples
    --------
    >>> table = pd.DataFrame({"t": [0, 0, 1, 1], "y": [2, 4, 5, 9]})
    >>> study = asm.Study("t -> y; t <-> y", asm.ATE("t", "y"), data=table)
    >>> study.assuming(asm.Support(0, 10)).bounds().pieces
    ((-3.0, 7.0),)
    """

    lo: Any
    hi: Any
    refutable = True
    source = "Manski 1990"

    def __post_init__(self) -> None:
        lo = _end_of_support(self.lo, -math.inf)
        hi = _end_of_support(self.hi, math.inf)
        if lo == hi or (isinstance(lo, float) and isinstance(hi, float) and lo > hi):
            raise InputError(
                f"Support's first end must be below its second; got {_shown(lo)} and {_shown(hi)}"
            )
        self._store(lo=lo, hi=hi)

    @property
    def words(self) -> str:
        return f"every potential outcome lies between {_shown(self.lo)} and {_shown(self.hi)}"

    @property
    def title(self) -> str:
        return f"an outcome between {_shown(self.lo)} and {_shown(self.hi)}"


def _end_of_support(end: Any, default: float) -> float | Parameter:
    if getattr(end, "is_Symbol", False):
        return Parameter(end.name, neutral=None)
    if isinstance(end, Parameter):
        return end
    return default if end is None else check_number("An end of Support", end, finite=False)


def _shown(end: float | Parameter) -> str:
    return end.name if isinstance(end, Parameter) else f"{end:g}"


@declaration
class Levels(Assumption):
    """A variable takes only these values, whether or not each was seen.

    Parameters
    ----------
    variable : str
        A node of the graph, measured or latent.
    values : sequence
        Its levels, from the lowest to the highest.

    Examples
    --------
    >>> asm.Levels("dose", ["low", "medium", "high"]).values
    ('low', 'medium', 'high')
    """

    variable: str
    values: tuple[Level, ...]
    refutable = about_estimation = True

    def __post_init__(self) -> None:
        check_name("The variable", self.variable)
        listed = isinstance(self.values, Iterable) and not isinstance(self.values, str)
        values = tuple(check_value("A level", value) for value in self.values) if listed else ()
        if len(values) < 2 or len(set(values)) < len(values):
            raise InputError(f"Levels needs two or more different values; got {self.values!r}")
        numeric = not any(isinstance(value, str) for value in values)
        unordered = numeric and isinstance(self.values, set | frozenset)
        self._store(values=tuple(sorted(values)) if unordered else values)

    @property
    def variables(self) -> tuple[str, ...]:
        return (self.variable,)

    @property
    def words(self) -> str:
        return f"{self.variable} takes only the values {', '.join(map(str, self.values))}"


@declaration
class CompleteCases(Assumption):
    """Rows with a missing value are like the others, and are dropped; results say how many.

    Examples
    --------
    >>> table = pd.DataFrame({"t": [0, 0, 1, 1, 1], "y": [1, 2, 4, 5, None]})
    >>> study = asm.Study("t -> y", asm.ATE("t", "y"), data=table, assume=[asm.CompleteCases()])
    >>> round(study.bounds().lower, 9)
    3.0
    """

    about_estimation = True

    @property
    def words(self) -> str:
        return "rows with a missing value are like the others, and are dropped"


@declaration
class MissingIndicators(Assumption):
    """Whether a covariate is missing is itself a covariate (Rosenbaum and Rubin 1984).

    A number is filled with its mean and gains an indicator; a factor gains a level. It covers
    covariates only, never the treatment or the outcome.

    References
    ----------
    Rosenbaum and Rubin (1984). Reducing bias in observational studies using subclassification on
    the propensity score. Journal of the American Statistical Association 79(387).

    Examples
    --------
    >>> asm.MissingIndicators().words
    'it is enough to adjust for what was recorded of each covariate, and for which are missing'
    """

    about_estimation = True

    @property
    def words(self) -> str:
        return (
            "it is enough to adjust for what was recorded of each covariate, "
            "and for which are missing"
        )


@declaration
class Shape(Assumption):
    """An assumption with a direction."""

    _: KW_ONLY
    decreasing: bool = False
    refutable = True
