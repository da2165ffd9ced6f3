"""What every explanation of an empty set has in common."""

from assumptio.results.answer import Answer

#: The diagnostic that a surface reports when it takes its estimate at the nearest fit.
MISFIT = "distance to the nearest fit"


class Conflict(Answer):
    """Assumptions that the data contradict, whether beyond sampling noise or within it."""

    def rejected_at(self, level: float) -> bool:
        """Whether the conflict is beyond sampling noise, at this level."""
        raise NotImplementedError

    @property
    def rejected(self) -> bool:
        return self.rejected_at(0.95)

    @property
    def status(self) -> str:
        return "rejected" if self.rejected else "within noise"

    @property
    def _verdict(self) -> str:
        return "rejected at the 95% level" if self.rejected else "within sampling noise"
