"""The missing family."""

from assumptio.problem.engine import Engine, Solve


def engines(solve: Solve) -> tuple[Engine, ...]:
    """Return this family's engines, in the order in which they are asked."""
    return ()
