"""Reference cases and their data.

Those on other people's data files are kept outside the project, in the folder that
ASSUMPTIO_REFERENCE names. Tests that need them skip without it.
"""

import json
import os
from functools import cache
from pathlib import Path

import pandas as pd
import pytest

OWN = Path(__file__).with_name("cases")
OUTSIDE = Path(
    os.environ.get("ASSUMPTIO_REFERENCE", Path(__file__).parents[2] / "shared/reference")
)


def _outside(family, name):
    if not OUTSIDE.is_dir():
        pytest.skip("this case is on outside data; set ASSUMPTIO_REFERENCE to its folder")
    return OUTSIDE / family / name


def path(family, name):
    own = OWN / family / name
    return own if own.exists() else _outside(family, name)


@cache
def _cases(file):
    listed = json.loads(file.read_text(encoding="utf-8"))
    return {each["id"]: each for each in listed}


def case(family, name):
    own = _cases(OWN / family / "cases.json")
    return own[name] if name in own else _cases(_outside(family, "cases.json"))[name]


def frame(family, name):
    return pd.read_csv(path(family, name))
