"""Outside knowledge that a model can be checked against, with :meth:`Model.calibrate`."""

from dataclasses import KW_ONLY

from assumptio.language.declaration import Declaration, check_name, check_number, declaration


@declaration
class NegativeControl(Declaration):
    """A column that the treatment does not affect, so that any effect found on it is bias.

    It speaks of the real outcome only if the same hidden causes confound both.

    Parameters
    ----------
    outcome : str
        A column of the data. It need not be in the graph.

    References
    ----------
    Lipsitch, Tchetgen Tchetgen and Cohen (2010). Negative controls: a tool for detecting
    confounding and bias in observational studies. Epidemiology 21(3).

    Examples
    --------
    >>> asm.NegativeControl("earlier_wage").outcome
    'earlier_wage'
    """

    outcome: str

    def __post_init__(self) -> None:
        check_name("The negative control", self.outcome)


@declaration
class Experiment(Declaration):
    """An unbiased estimate of the same effect from independent data (De Bartolomeis et al. 2024).

    Parameters
    ----------
    estimate : float
        The experiment's estimate.
    se : float, optional
        Its standard error. For a ratio, give that of its logarithm.

    Examples
    --------
    >>> model = asm.published(2.0).relax(asm.Bias(asm.Parameter("bias")))
    >>> model.calibrate(asm.Experiment(0.5, se=0.2)).at
    {'bias': 1.5}
    """

    estimate: float
    _: KW_ONLY
    se: float | None = None

    def __post_init__(self) -> None:
        self._store(estimate=check_number("The experiment's estimate", self.estimate))
        if self.se is not None:
            self._store(se=check_number("The experiment's se", self.se, 0))
