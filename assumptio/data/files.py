"""Read a data file into a frame."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from assumptio.errors import InputError


def read(path: Path, names: Sequence[str]) -> pd.DataFrame:
    """Return the table in a CSV file that should hold the columns ``names``."""
    if not path.is_file():
        raise InputError(f"There is no file at {str(path)!r}.")
    return pd.read_csv(path)
