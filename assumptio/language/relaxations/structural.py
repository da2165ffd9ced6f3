"""Relaxations that posit one part of a structural model: an edge, a correlation, an error."""

from collections.abc import Iterable
from dataclasses import KW_ONLY

from assumptio.errors import InputError
from assumptio.language.assumptions import shape
from assumptio.language.assumptions.base import Assumption, NoConfounding, NoEdge, Working
from assumptio.language.assumptions.sampling import NoMeasurementError
from assumptio.language.declaration import check_choice, check_name, declaration
from assumptio.language.description import Description, greek
from assumptio.language.estimands import LATE, Estimand
from assumptio.language.parameters import Parameter
from assumptio.language.relaxations.base import Relaxation


@declaration
class _Pair(Relaxation):
    a: str
    b: str
    starts_from_estimate = False

    def __post_init__(self) -> None:
        if check_name("A variable", self.a) == check_name("A variable", self.b):
            kind = type(self).__name__
            raise InputError(f"{kind} needs two different variables; got {self.a!r} twice.")
        _ = self.parameters  # building them checks the name

    @property
    def variables(self) -> tuple[str, ...]:
        return self.a, self.b


@declaration
class Edge(_Pair):
    """One unit of ``a`` raises ``b`` directly by the parameter, in a linear model.

    The edge may be one that the graph leaves out or one that it draws. From an instrument to the
    outcome, it gives (Cov(Y, Z) - delta Var(Z)) / Cov(T, Z) (Conley, Hansen and Rossi 2012).

    Parameters
    ----------
    a, b : str
        The cause and its effect.
    name : str
        The name of the model's parameter.

    References
    ----------
    Conley, Hansen and Rossi (2012). Plausibly exogenous. Review of Economics and Statistics 94(1).

    Examples
    --------
    >>> moments = asm.Moments({asm.cov("Y", "Z"): 3, asm.cov("T", "Z"): 2, asm.cov("Z", "Z"): 1})
    >>> study = asm.Study("Z -> T -> Y; T <-> Y", asm.ATE("T", "Y"), data=moments)
    >>> study.relax(asm.Edge("Z", "Y")).at(delta=1).lower
    1.0
    """

    name: str = "delta"
    words = "one variable has a direct effect of a stated size on another"

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        return (Parameter(self.name, unit=f"{self.b} per {self.a}"),)

    def weakens(self, estimand: Estimand, declared: tuple[Assumption, ...]) -> Iterable[Assumption]:
        return [NoEdge(self.a, self.b)]

    @property
    def description(self) -> Description:
        name = greek(self.name)
        return Description(
            f"a direct effect of {self.a} on {self.b}",
            f"In a linear model, we let one unit of {self.a} change {self.b} directly by {name}, "
            "after Conley, Hansen and Rossi (2012).",
            {self.name: name},
        )


@declaration
class Correlated(_Pair):
    """The disturbances of ``a`` and ``b`` have the parameter as their correlation, or covariance.

    A disturbance is all that a variable's measured causes leave out, so this covers every latent
    cause that the two share.

    Parameters
    ----------
    a, b : str
        Nodes of the graph.
    name : str, optional
        The name of the model's parameter: by default ``rho``, or ``omega`` for a covariance.
    scale : {"correlation", "covariance"}
        Which of the two the parameter is.

    References
    ----------
    Imai, Keele and Yamamoto (2010). Identification, inference and sensitivity analysis for causal
    mediation effects. Statistical Science 25(1).

    Cinelli, Kumor, Chen, Pearl and Bareinboim (2019). Sensitivity analysis of linear structural
    causal models. International Conference on Machine Learning 36.

    Examples
    --------
    >>> matrix = asm.Covariance({"t": [1, 0.6], "y": [0.6, 1]})
    >>> study = asm.Study("t -> y", asm.ATE("t", "y"), data=matrix)
    >>> round(study.relax(asm.Correlated("t", "y")).robustness().value, 9)
    0.6
    """

    name: str | None = None
    _: KW_ONLY
    scale: str = "correlation"
    words = "two variables share unmeasured causes, which correlate their disturbances"

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        if check_choice("scale", self.scale, ("correlation", "covariance")) == "covariance":
            name = "omega" if self.name is None else self.name
            return (Parameter(name, unit=" x ".join(sorted(self.variables))),)
        name = "rho" if self.name is None else self.name
        return (Parameter(name, 0, -1, 1, open=True, unit="correlation"),)

    def weakens(self, estimand: Estimand, declared: tuple[Assumption, ...]) -> Iterable[Assumption]:
        return [NoConfounding(self.a, self.b)]

    @property
    def description(self) -> Description:
        (parameter,) = self.parameters
        name = greek(parameter.name)
        return Description(
            f"unmeasured causes of both {self.a} and {self.b}",
            f"In a linear model, we let the disturbances of {self.a} and {self.b} have a "
            f"{self.scale} of {name} (Imai, Keele and Yamamoto 2010; Cinelli et al. 2019).",
            {parameter.name: name},
        )


@declaration
class Mismeasured(Relaxation):
    """The data hold ``variable`` plus independent noise, whose variance is the parameter.

    For a reliability r, that is (1 - r) times the recorded variance (Fuller 1987).

    Parameters
    ----------
    variable : str
        A node whose column holds numbers. For one with two values, use ``Misclassified``.
    name : str
        The name of the model's parameter.

    References
    ----------
    Fuller (1987). Measurement Error Models. Wiley.

    Examples
    --------
    >>> matrix = asm.Covariance({"t": [2, 1], "y": [1, 3]})
    >>> study = asm.Study("t -> y", asm.ATE("t", "y"), data=matrix)
    >>> study.relax(asm.Mismeasured("t")).at(error_variance=1).lower
    1.0
    """

    variable: str
    name: str = "error_variance"
    starts_from_estimate = False
    words = "a variable is recorded with independent error of a stated variance"

    def __post_init__(self) -> None:
        check_name("A variable", self.variable)
        check_name("A parameter's name", self.name)

    @property
    def variables(self) -> tuple[str, ...]:
        return (self.variable,)

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        return (Parameter(self.name, 0, 0, unit=f"{self.variable} x {self.variable}"),)

    def weakens(self, estimand: Estimand, declared: tuple[Assumption, ...]) -> Iterable[Assumption]:
        return [NoMeasurementError(self.variable)]

    @property
    def description(self) -> Description:
        return Description(
            f"measurement error in {self.variable}",
            f"We corrected for classical measurement error of a stated variance in {self.variable} "
            "(Fuller 1987).",
            {"error_variance": "error variance"},
        )


def monotonicity(estimand: LATE, declared: tuple[Assumption, ...]) -> Assumption:
    """Return the assumption that there are no defiers, as the study declared it if it did."""
    z = estimand.instrument
    t = estimand.treatment
    no_defiers = [a for a in declared if isinstance(a, shape.Monotone) and a.variables == (z, t)]
    return (
        no_defiers[0]
        if no_defiers
        else Working(f"there are no defiers: {z} moves {t} one way only")
    )


@declaration
class Defiers(Relaxation):
    """A ``share`` of units do the opposite of their instrument, with mean effect ``defier_effect``.

    With dY and dT the instrument's effects on the outcome and on the treatment, the compliers'
    effect is (dY + share * defier_effect) / (dT + share) (Angrist, Imbens and Rubin 1996).

    References
    ----------
    Angrist, Imbens and Rubin (1996). Identification of causal effects using instrumental variables.
    Journal of the American Statistical Association 91(434).

    Examples
    --------
    >>> study = asm.Study("z -> t -> y; t <-> y", asm.LATE("t", "y", instrument="z"))
    >>> study.relax(asm.Defiers()).formula().expr
    (dY + defier_effect*share)/(dT + share)
    """

    words = "some units take the treatment only when the instrument discourages it"
    starts_from_estimate = False

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        share = Parameter("share", 0, 0, 1, unit="share of units")
        return share, Parameter("defier_effect", unit="outcome")

    def weakens(self, estimand: Estimand, declared: tuple[Assumption, ...]) -> Iterable[Assumption]:
        return [monotonicity(estimand, declared)] if isinstance(estimand, LATE) else []

    @property
    def description(self) -> Description:
        return Description(
            "defiers",
            "We let a share of units defy the instrument, with a stated mean effect among them "
            "(Angrist, Imbens and Rubin 1996).",
            {"share": "share of defiers", "defier_effect": "effect among defiers"},
        )
