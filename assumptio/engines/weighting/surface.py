"""What every surface of the marginal sensitivity model shares."""

from collections.abc import Mapping, Sequence
from typing import Any

from assumptio.errors import Refused
from assumptio.estimation.odds_benchmarks import OddsBenchmarks, typed_odds_benchmark
from assumptio.language.claims import Claim
from assumptio.language.relaxations.weighting import MSM
from assumptio.results.surface import Benchmark, Convention, Surface


class LambdaSurface(Surface):
    """A surface over Lambda. ``covariate_benchmarks`` is None where no odds are modelled."""

    parameters = MSM().parameters
    reaches_infinity = True
    covariate_benchmarks: OddsBenchmarks | None = None
    #: Whether Lambda limits the odds of a binary treatment, as Rosenbaum's Gamma does.
    bracketed = False
    #: Whether the two arms compared share their odds with further levels of the treatment.
    shares_odds = False

    def convention(self) -> Convention:
        bracket = "; Rosenbaum's Γ* for the same estimand lies between Λ* and its square"
        meaning = (
            f"the least {self.names[0]} at which the marginal sensitivity model overturns the claim"
        )
        return Convention(f"{self.names[0]}*", {}, meaning + bracket * self.bracketed)

    def benchmarks(self, covariates: Sequence[Any] | None, claim: Claim) -> list[Benchmark]:
        if self.covariate_benchmarks is None:
            raise Refused(
                "A continuous dose has no odds for a covariate to move; type benchmarks in with "
                "with_benchmarks({'age': {'Lambda': 1.5}})."
            )
        return self.covariate_benchmarks(covariates)

    def typed_benchmark(
        self, covariate: str, values: Mapping[str, float], claim: Claim
    ) -> Benchmark | None:
        return typed_odds_benchmark(covariate, values, self.names[0])
