"""What a relaxation tells a report about itself."""

from collections.abc import Mapping
from dataclasses import dataclass, field

#: The ways in which families measure a covariate's strength, as each completes "it measures ...".
BY_VARIANCE = (
    "the variance that it explains in both the treatment and the outcome, averaged over all units"
)
BY_ODDS = (
    "how far it moves a unit's odds of treatment, and then supposes the worst about its tie to "
    "the outcome"
)
BY_BIAS = "the bias that its own slope and its own imbalance would cause"
BY_RISK_RATIOS = "its largest risk ratios with the treatment and with the outcome"


@dataclass(frozen=True)
class Description:
    """A relaxation in the words of a paper.

    Parameters
    ----------
    title : str
        A noun phrase for a heading, as it would stand within a sentence.
    method : str
        Whole sentences for the methods paragraph, which define the parameters.
    parameters : mapping, optional
        What prose and plots call each parameter, in place of its name.
    references : tuple of str, optional
        Entries for the list of references. The works behind the built-in methods need none: it is
        enough that ``method`` cites them by authors and year.
    strength : str, optional
        How a benchmark measures a covariate. It explains why two models disagree.
    start : str, optional
        Why the neutral point is not the study's own estimate, if it is not.

    References
    ----------
    Lash, Fox, MacLehose, Maldonado, McCandless and Greenland (2014). Good practices for quantitative
    bias analysis. International Journal of Epidemiology 43, 1969-1985.

    Examples
    --------
    >>> asm.MSM().description.parameters
    {'Lambda': 'Λ'}
    """

    title: str
    method: str
    parameters: Mapping[str, str] = field(default_factory=dict)
    references: tuple[str, ...] = ()
    strength: str = ""
    start: str = ""


def greek(name: str) -> str:
    """Return the letter for one of the parameters' customary Greek names; any other stays."""
    letters = {"alpha": "α", "delta": "δ", "rho": "ρ", "omega": "ω", "Lambda": "Λ", "Gamma": "Γ"}
    return letters.get(name, name)
