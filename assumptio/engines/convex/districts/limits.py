"""The sizes past which a program by district is not built."""

from assumptio.errors import Refused

MAX_DISTRICT_CELLS = 20_000
MAX_CLASSES = 100_000
MAX_CONJUNCTIONS = 10_000
MAX_FLOWS = 20_000


class TooLargeByDistrict(Refused):
    """The program by district is past a limit of size; the message is a clause that says which."""

    def __init__(self, size: str, limit: int) -> None:
        super().__init__(size, limit)

    def __str__(self) -> str:
        return "a program by district needs {} and the limit is {:,}".format(*self.args)


def check_count(classes: int) -> None:
    """Refuse to follow too many classes of units."""
    if classes > MAX_CLASSES:
        raise TooLargeByDistrict(f"at least {classes:,} classes of units", MAX_CLASSES)
