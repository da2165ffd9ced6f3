"""Reference cases and their data, which are kept outside the project.

Set ASSUMPTIO_REFERENCE to the folder that holds them. Tests that need them skip without it.
"""

import json
import os
from functools import cache
from pathlib import Path

import pandas as pd
import pytest

FOLDER = Path(os.environ.get("ASSUMPTIO_REFERENCE", Path(__file__).parents[2] / "shared/reference"))


def path(family, name):
    file = FOLDER / family / name
    if not file.exists():
        pytest.skip("the reference cases are absent; set ASSUMPTIO_REFERENCE to their folder")
    return file


@cache
def _cases(file):
    listed = json.loads(file.read_text(encoding="utf-8"))
    return {each["id"]: each for each in listed}


def case(family, name):
    return _cases(path(family, "cases.json"))[name]


def frame(family, name):
    return pd.read_csv(path(family, name))
