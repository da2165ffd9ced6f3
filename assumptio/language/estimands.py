"""What a study asks about. Each estimand owns its null and can write itself as a quantity."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, replace
from typing import Any, ClassVar

from assumptio.errors import InputError
from assumptio.language.declaration import (
    Declaration,
    Level,
    check_choice,
    check_name,
    check_number,
    check_value,
    declaration,
)
from assumptio.language.events import EventOutcome
from assumptio.language.terms import E, Event, Node, Quantity, Term, Var, check_event

RATIO_SCALES = ("RR", "OR", "HR")
SCALES = ("difference", *RATIO_SCALES, "SMD")


class Estimand(Declaration):
    """A causal quantity.

    Every estimand has an ``outcome``, ``treatments``, a ``quantity``, a ``given`` (the tree of
    the event that picks a subgroup, or None) and a ``null`` (the value of "no effect", or None).
    Where the outcome was given as a ``Risk`` or a ``RestrictedMean``, that is its ``event``, and
    ``outcome`` names the time.
    """

    _null: ClassVar[float | None] = 0.0
    # Set by subclasses, as fields or as properties.
    outcome: Any
    given: Any
    event: Any = None

    @property
    def uncensored(self) -> "Estimand":
        """The same question of an ordinary outcome, held in the time's column."""
        return self if self.event is None else replace(self, event=None)  # type: ignore[type-var]

    @property
    def _outcome_words(self) -> str:
        return str(self.outcome if self.event is None else self.event.label)

    def _check_event(self) -> None:
        if isinstance(self.outcome, EventOutcome):
            self._store(event=self.outcome, outcome=self.outcome.time)

    @property
    def null(self) -> float | None:
        return self._null

    @property
    def treatments(self) -> tuple[str, ...]:
        return ()

    @property
    def quantity(self) -> Quantity:
        raise NotImplementedError

    @property
    def variables(self) -> tuple[str, ...]:
        """Every variable that the estimand names."""
        return self.quantity.node.variables

    @property
    def label(self) -> str:
        """A few words for an axis or a sentence."""
        return str(self.quantity)

    def _check_given(self) -> None:
        if self.given is not None:
            self._store(given=check_event("given", self.given))

    def _among(self, event: Event | None = None) -> Event | None:
        """Join ``event`` with the subgroup."""
        if self.given is None:
            return event
        return Event(self.given) if event is None else event & Event(self.given)


@declaration
class Effect(Estimand):
    """An estimand that compares two levels of one treatment, as ``contrast=(control, treated)``."""

    treatment: str
    outcome: Any
    _: KW_ONLY
    contrast: tuple[Level, Level] = (0, 1)
    given: Any = None
    event: EventOutcome | None = None

    def __post_init__(self) -> None:
        self._check_event()
        if check_name("The treatment", self.treatment) == check_name("The outcome", self.outcome):
            raise InputError(f"{self.outcome!r} cannot be both the treatment and the outcome.")
        if not isinstance(self.contrast, tuple | list) or len(self.contrast) != 2:
            raise InputError(f"contrast must be (control, treated); got {self.contrast!r}")
        control, treated = (check_value("A level in contrast", level) for level in self.contrast)
        if control == treated:
            raise InputError(f"contrast must hold two different levels; got {self.contrast!r}")
        self._store(contrast=(control, treated))
        self._check_given()

    @property
    def treatments(self) -> tuple[str, ...]:
        return (self.treatment,)

    @property
    def label(self) -> str:
        among = "" if self.given is None else f" where {self.given}"
        levels = "" if self.contrast == (0, 1) else " ({1} against {0})".format(*self.contrast)
        return f"{type(self).__name__} of {self.treatment}{levels} on {self._outcome_words}{among}"

    def _under(self, arm: int, **others: Any) -> Term:
        return Var(self.outcome)(**{self.treatment: self.contrast[arm]}, **others)

    def _received(self, arm: int) -> Event:
        return Var(self.treatment) == self.contrast[arm]


@declaration
class ATE(Effect):
    """The average treatment effect, E[Y(treated) - Y(control)] (Rubin 1974).

    Parameters
    ----------
    treatment : str
        The treatment's node.
    outcome : str, Risk or RestrictedMean
        The outcome's node, or a summary of a time to an event.
    contrast : tuple
        The two levels compared, as (control, treated).
    given : event, optional
        A subgroup, such as ``Var("sex") == 1``.

    References
    ----------
    Rubin (1974). Estimating causal effects of treatments in randomized and nonrandomized studies.
    Journal of Educational Psychology 66(5).

    Examples
    --------
    >>> print(asm.ATE("dose", "y", contrast=(1, 3), given=asm.Var("sex") == 1).quantity)
    E(y(dose=3) - y(dose=1) | sex = 1)
    """

    @property
    def quantity(self) -> Quantity:
        return E(self._under(1) - self._under(0), self._among())


@declaration
class ATT(Effect):
    """The average effect on the treated, E[Y(treated) - Y(control) | T = treated] (Rubin 1977).

    Parameters
    ----------
    treatment : str
        The treatment's node.
    outcome : str, Risk or RestrictedMean
        The outcome's node, or a summary of a time to an event.
    contrast : tuple
        The two levels compared, as (control, treated).
    given : event, optional
        A subgroup, such as ``Var("sex") == 1``.

    References
    ----------
    Rubin (1977). Assignment to treatment group on the basis of a covariate. Journal of Educational
    Statistics 2(1).

    Examples
    --------
    >>> print(asm.ATT("t", "y").quantity)
    E(y(t=1) - y(t=0) | t = 1)
    """

    @property
    def quantity(self) -> Quantity:
        return E(self._under(1) - self._under(0), self._among(self._received(1)))


@declaration
class RiskRatio(Effect):
    """The causal risk ratio, E[Y(treated)] / E[Y(control)], whose null is 1.

    Parameters
    ----------
    treatment : str
        The treatment's node.
    outcome : str, Risk or RestrictedMean
        The outcome's node, or a summary of a time to an event.
    contrast : tuple
        The two levels compared, as (control, treated).
    given : event, optional
        A subgroup, such as ``Var("sex") == 1``.

    References
    ----------
    Hernán and Robins (2020). Causal Inference: What If. Chapman and Hall.

    Examples
    --------
    >>> print(asm.RiskRatio("t", "y").quantity)
    E(y(t=1)) / E(y(t=0))
    """

    _null = 1.0

    @property
    def label(self) -> str:
        return super().label.replace("RiskRatio", "risk ratio", 1)

    @property
    def quantity(self) -> Quantity:
        return E(self._under(1), self._among()) / E(self._under(0), self._among())


@declaration
class OddsRatio(Effect):
    """The marginal causal odds ratio of a 0/1 outcome, whose null is 1.

    It compares the odds if everyone were treated with the odds if no one were.

    Parameters
    ----------
    treatment, outcome : str
        Nodes of the graph.
    contrast : tuple, default (0, 1)
        The control level, then the treated level.
    given : event, optional
        A subgroup.

    Notes
    -----
    With p1 = E[Y(treated)] and p0 = E[Y(control)], it is p1 (1 - p0) / (p0 (1 - p1)). A logistic
    regression's coefficient is a conditional odds ratio, which differs even with no confounding.

    References
    ----------
    Greenland, Robins and Pearl (1999). Confounding and collapsibility in causal inference.
    Statistical Science 14, 29-46.

    Examples
    --------
    >>> table = pd.DataFrame({"t": [0, 0, 1, 1], "y": [0, 1, 0, 1], "n": [90, 10, 75, 25]})
    >>> study = asm.Study("t -> y", asm.OddsRatio("t", "y"), data=asm.Data(table, counts="n"))
    >>> round(study.bounds().lower, 9)
    3.0
    """

    _null = 1.0

    @property
    def label(self) -> str:
        return super().label.replace("OddsRatio", "odds ratio", 1)

    @property
    def quantity(self) -> Quantity:
        control, treated = (E(self._under(arm), self._among()) for arm in (0, 1))
        return (treated / (1 - treated)) / (control / (1 - control))


@declaration
class LATE(Effect):
    """The local average treatment effect, also called the complier average causal effect (CACE).

    It is the average effect among compliers. They take the control level when the instrument is 0,
    and the treated level when it is 1, unless the instrument is ``discouraging``.

    Parameters
    ----------
    treatment, outcome : str
        Nodes of the graph.
    instrument : str
        The instrument's node.
    contrast : tuple
        The two levels compared, as (control, treated).
    given : event, optional
        A subgroup, such as ``Var("sex") == 1``.
    discouraging : bool
        Whether compliers take the treated level only when the instrument is 0. A ``Monotone``
        assumption in that direction says so too.

    References
    ----------
    Imbens and Angrist (1994). Identification and estimation of local average treatment effects.
    Econometrica 62(2).

    Examples
    --------
    >>> print(asm.LATE("t", "y", instrument="z").quantity)
    E(y(t=1) - y(t=0) | t(z=0) = 0 and t(z=1) = 1)
    """

    instrument: str
    _: KW_ONLY
    discouraging: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("discouraging", self.discouraging, (False, True))
        if check_name("The instrument", self.instrument) in (self.treatment, self.outcome):
            raise InputError("The instrument must differ from the treatment and the outcome.")

    @property
    def quantity(self) -> Quantity:
        taken = self.contrast[::-1] if self.discouraging else self.contrast
        low, high = (Var(self.treatment)(**{self.instrument: z}) == taken[z] for z in (0, 1))
        return E(self._under(1) - self._under(0), self._among(low & high))


@declaration
class Mean(Estimand):
    """The mean of a variable, E[Y]: a question when some of its values are missing.

    Parameters
    ----------
    outcome : str, Risk or RestrictedMean
        The variable's node, or a summary of a time to an event.
    given : event, optional
        A subgroup, such as ``Var("sex") == 1``.

    Examples
    --------
    >>> print(asm.Mean("y").quantity)
    E(y)
    """

    _null = None
    outcome: Any
    _: KW_ONLY
    given: Any = None
    event: EventOutcome | None = None

    def __post_init__(self) -> None:
        self._check_event()
        check_name("The outcome", self.outcome)
        self._check_given()

    @property
    def quantity(self) -> Quantity:
        return E(self.outcome, self._among())

    @property
    def label(self) -> str:
        words = f"mean of {self._outcome_words}".replace("mean of the risk", "risk", 1)
        return words + ("" if self.given is None else f" where {self.given}")


@declaration
class Contrast(Estimand):
    """The effect of shifting several treatments at once: the weighted sum of their slopes.

    Parameters
    ----------
    weights : mapping
        The shift in each treatment, by its node.
    outcome : str
        The outcome's node.
    cost : float
        The effect at which the shift just pays. It is the null of tipping points.

    References
    ----------
    Chernozhukov, Cinelli, Newey, Sharma and Syrgkanis (2022). Long story short: omitted variable
    bias in causal machine learning. NBER Working Paper 30302.

    Examples
    --------
    >>> asm.Contrast({"tv": -1, "web": 1}, "sales").treatments
    ('tv', 'web')
    """

    weights: Any
    outcome: str
    _: KW_ONLY
    cost: float = 0.0
    given = None

    def __post_init__(self) -> None:
        check_name("The outcome", self.outcome)
        if not isinstance(self.weights, Mapping | tuple) or not any(dict(self.weights).values()):
            raise InputError("Give each treatment's shift, as in Contrast({'a': -1, 'b': 1}, 'y').")
        pairs = tuple(
            (check_name("A treatment", name), check_number(f"The weight of {name!r}", weight))
            for name, weight in dict(self.weights).items()
        )
        self._store(weights=pairs, cost=check_number("cost", self.cost))
        if self.outcome in self.treatments:
            raise InputError(f"{self.outcome!r} cannot be both a treatment and the outcome.")

    @property
    def null(self) -> float:
        return self.cost

    @property
    def treatments(self) -> tuple[str, ...]:
        return tuple(name for name, _ in self.weights)

    @property
    def quantity(self) -> Quantity:
        outcome = Var(self.outcome)
        return E(outcome(**{name: Var(name) + shift for name, shift in self.weights}) - outcome)

    @property
    def label(self) -> str:
        shifts = ", ".join(f"{name} {shift:+g}" for name, shift in self.weights)
        return f"effect of ({shifts}) on {self.outcome}"


@declaration
class Query(Estimand):
    """Any quantity built with E and P. A study wraps one that it is given."""

    asked: Quantity
    given = None

    def __post_init__(self) -> None:
        ops = {node.op for node in self.asked.node.walk()}
        constants = [node.args[0] for node in self.asked.node.walk() if node.op == "const"]
        symbolic = any(hasattr(each, "free_symbols") for each in constants)
        if ops & {"cov", "coef", "noise"} or "var" not in ops or symbolic:
            raise InputError(
                f"An estimand is built from asm.E and asm.P of a Var; got {self.asked}"
            )

    @property
    def quantity(self) -> Quantity:
        return self.asked

    @property
    def outcome(self) -> str:
        named = [node for node in self.asked.node.walk() if node.op == "var"]
        return str(next((node for node in named if node.children), named[0]).args[0])

    @property
    def treatments(self) -> tuple[str, ...]:
        named = [n for n in self.asked.node.walk() if n.op == "var" and n.args[0] == self.outcome]
        pairs = [pair for node in named for pair in node.args[1:]]
        return tuple(dict.fromkeys(name for name, value in pairs if value.op == "const"))

    @property
    def null(self) -> float | None:
        top: Node = self.asked.node
        top = top.args[0] if top.op == "E" else top
        compares = len(top.children) == 2 and all(side.op != "const" for side in top.children)
        return {"-": 0.0, "/": 1.0}.get(top.op) if compares else None

    def __repr__(self) -> str:
        return repr(self.asked)


@declaration
class Reported(Effect):
    """The effect in a published result, on that result's scale."""

    _: KW_ONLY
    scale: str = "difference"

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("scale", self.scale, SCALES)

    @property
    def null(self) -> float:
        return 1.0 if self.scale in RATIO_SCALES else 0.0

    @property
    def variables(self) -> tuple[str, ...]:
        return self.treatment, self.outcome

    @property
    def label(self) -> str:
        words = ("effect", "risk ratio", "odds ratio", "hazard ratio", "standardised difference")
        return words[SCALES.index(self.scale)]
