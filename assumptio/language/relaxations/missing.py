"""Relaxations of missingness at random."""

from collections.abc import Iterable
from dataclasses import KW_ONLY
from typing import Any

from assumptio.language.assumptions.base import Assumption
from assumptio.language.assumptions.missing import MissingAtRandom
from assumptio.language.declaration import check_name, check_names, declaration
from assumptio.language.description import Description, greek
from assumptio.language.estimands import Estimand
from assumptio.language.parameters import Parameter
from assumptio.language.relaxations.base import Relaxation
from assumptio.language.terms import check_event


class NotAtRandom(Relaxation):
    """A way in which recording the outcome may depend on its value."""

    starts_from_estimate = False

    def weakens(self, estimand: Estimand, declared: tuple[Assumption, ...]) -> Iterable[Assumption]:
        return [MissingAtRandom(estimand.outcome)]


@declaration
class OutcomeShift(NotAtRandom):
    """Unrecorded outcomes average ``shift`` more than recorded ones with the same covariates.

    This is the pattern-mixture model, also called delta adjustment. The effect is ``estimate +
    shift * q``, where q is the same estimator applied to the indicator of being missing. Every
    shift fits the recorded data equally well.

    Parameters
    ----------
    where : event, optional
        The rows to which the shift is confined, such as one arm.
    name : str
        The name of the model's parameter. Several shifts, each with its own name, add up.

    References
    ----------
    Little (1993). Pattern-mixture models for multivariate incomplete data. Journal of the American
    Statistical Association 88(421).

    Examples
    --------
    >>> table = pd.DataFrame({"t": [0, 0, 0, 0, 1, 1, 1, 1], "y": [1, 2, 3, 2, 4, 6, None, None]})
    >>> study = asm.Study("t -> y", asm.ATE("t", "y"), data=table, assume=asm.MissingAtRandom("y"))
    >>> round(study.relax(asm.OutcomeShift()).tipping_point().at["shift"], 9)
    -6.0
    """

    _: KW_ONLY
    where: Any = None
    name: str = "shift"
    stacks = True
    words = "unrecorded outcomes differ on average from recorded ones with the same covariates"

    def __post_init__(self) -> None:
        check_name("The shift's name", self.name)
        if self.where is not None:
            self._store(where=check_event("where", self.where))

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        return (Parameter(self.name, unit="outcome"),)

    @property
    def variables(self) -> tuple[str, ...]:
        return () if self.where is None else self.where.variables

    @property
    def description(self) -> Description:
        where = "" if self.where is None else f" where {self.where}"
        return Description(
            f"a shift in the missing outcomes{where}",
            f"In a pattern-mixture model (Little 1993), we let the missing outcomes{where} differ on "
            "average, by a stated shift, from the observed outcomes of units with the same "
            "covariates. This is also known as delta adjustment.",
            {self.name: greek(self.name)},
        )


@declaration
class OutcomeSelection(NotAtRandom):
    """The normal selection model (Heckman 1979), fitted at each posited ``c_y``.

    The outcome is y = x'β + σε, and is recorded when w'c + ``c_y`` y + u > 0, with ε and u
    independent and standard normal. :meth:`Model.profile` gives the likelihood along ``c_y``.

    Parameters
    ----------
    recording : str or list of str, optional
        The variables w. If it names none of the variables x, it is added to them. By default w is
        read from the graph, as the causes of the column that marks the recorded rows. Without such
        a node it is x.

    References
    ----------
    Heckman (1979). Sample selection bias as a specification error. Econometrica 47(1).

    Examples
    --------
    >>> x, noise, u = np.random.default_rng(0).normal(size=(3, 2000))
    >>> y = 0.6 * x + noise
    >>> table = pd.DataFrame({"x": x, "y": np.where(0.7 + 1.2 * y + u > 0, y, np.nan)})
    >>> study = asm.Study("x -> y", asm.ATE("x", "y"), data=table, assume=asm.MissingAtRandom("y"))
    >>> model = study.relax(asm.OutcomeSelection())
    >>> round(model.at(c_y=0).lower, 1), round(model.at(c_y=2).lower, 1)
    (0.4, 0.6)
    """

    recording: Any = None
    words = "the outcome's own value moves its chance of being recorded, by c_y on the probit scale"

    def __post_init__(self) -> None:
        if self.recording is not None:
            self._store(recording=check_names("A variable in recording=", self.recording))

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        return (Parameter("c_y", unit="1 / outcome"),)

    @property
    def description(self) -> Description:
        return Description(
            "selection on the outcome",
            "In a normal selection model (Heckman 1979), we let the outcome itself move its "
            "probability of being observed. The selection coefficient is its slope on the probit "
            "scale, and is 0 if outcomes are missing at random.",
            {"c_y": "selection coefficient"},
        )
