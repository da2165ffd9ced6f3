"""Long work: spread over workers by joblib, remembered, and shown where someone is watching."""

import sys
import time
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, Generic, TypeVar

from assumptio.errors import InputError

_Task = TypeVar("_Task")
_Result = TypeVar("_Result")
_QUIET_SECONDS = 1.0


class Memo(Generic[_Result]):
    """Remembers up to ``most`` results of a pure function, for any number of threads.

    Two threads may both compute one result, and neither waits. A copy starts empty, so that a model
    can be pickled while another thread is asking it.
    """

    def __init__(self, most: int = 4_096) -> None:
        self._most = most
        self._known: dict[Hashable, _Result] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Memo, (self._most,)

    def get(self, key: Hashable, compute: Callable[[], _Result]) -> _Result:
        """Return the result under ``key``, computing it if need be."""
        known = self._known
        if key in known:
            return known[key]
        result = compute()
        if len(known) >= self._most:
            known = self._known = {}  # never cleared in place, since others may be reading it
        known[key] = result
        return result


@contextmanager
def progress(description: str, total: int) -> Iterator[Callable[[int], None]]:
    """Yield a function that counts work done. The bar appears after a second, and always goes."""
    started = time.monotonic()
    done = 0
    shown: list[Callable[[int], None]] = []
    watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
    with ExitStack() as stack:

        def advance(amount: int) -> None:
            nonlocal done
            done += amount
            if (
                watched
                and not shown
                and done < total
                and time.monotonic() - started > _QUIET_SECONDS
            ):
                from rich.console import Console
                from rich.progress import Progress

                bar = stack.enter_context(Progress(console=Console(stderr=True), transient=True))
                task = bar.add_task(description, total=total)
                shown.append(lambda count: bar.update(task, completed=count))
            for update in shown:
                update(done)

        yield advance


def workers(n_jobs: int | None) -> int:
    """Return how many workers joblib would use; None defers to ``joblib.parallel_config``."""
    if n_jobs is not None and (not isinstance(n_jobs, int) or n_jobs == 0):
        raise InputError(f"n_jobs must be a number of workers, or -1 for all; got {n_jobs!r}")
    if n_jobs == 1 or (n_jobs is None and "joblib" not in sys.modules):
        return 1
    import joblib

    return int(joblib.effective_n_jobs(n_jobs))


def results(
    function: Callable[[_Task], _Result], tasks: Iterable[_Task], n_jobs: int | None
) -> Iterator[_Result]:
    """Yield ``function`` of each task, in order. Ctrl-C stops the workers too."""
    if workers(n_jobs) == 1:
        return map(function, tasks)
    import joblib

    backend, _ = joblib.parallel.get_active_backend()
    streams = backend.supports_return_generator  # "multiprocessing" returns all at the end
    parallel = joblib.Parallel(n_jobs=n_jobs, return_as="generator" if streams else "list")
    return iter(parallel(joblib.delayed(function)(task) for task in tasks))


def spread(
    function: Callable[[_Task], _Result],
    tasks: Sequence[_Task],
    description: str,
    n_jobs: int | None = None,
) -> list[_Result]:
    """Return ``function`` of each task, in order, showing progress."""
    answers = []
    with progress(description, len(tasks)) as advance:
        for result in results(function, tasks, n_jobs):
            answers.append(result)
            advance(1)
    return answers
