"""Keep what a study has fitted for just as long as the study, or a model of it, is in use."""

from typing import Any, Protocol


class Forgetful(Protocol):
    """Something that remembers results, and can work them out again."""

    def forget(self) -> None: ...


class FitStore:
    """Fits under their keys, which need not be hashable.

    Fits refer to one another, so left alone their arrays would wait for a full garbage collection.
    They are therefore told to forget when the store goes, and must not refer to it themselves.
    """

    def __init__(self) -> None:
        self._entries: list[tuple[object, Forgetful]] = []

    def get(self, key: object) -> Any:
        """Return what is kept under ``key``, or None."""
        return next((fits for known, fits in self._entries if known == key), None)

    def add(self, key: object, fits: Forgetful) -> None:
        self._entries.append((key, fits))

    def __del__(self) -> None:
        for _, fits in getattr(self, "_entries", ()):  # unpickling may have stopped short
            fits.forget()
