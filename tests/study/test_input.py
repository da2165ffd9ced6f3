"""Bad input gets a clear error; declarations are values; importing is light."""

import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import assumptio as asm

FRAME = pd.DataFrame(
    {
        "age": [1.5, 2, 3, 4, 5, 7],
        "w": [3, 1, 4, 1, 5, 9.5],
        "t": [0, 1, 0, 1, 0, 1],
        "y": [1, 3, 2, 5, 4, 9.5],
    }
)
GRAPH, EFFECT = "{age w} -> {t y}; t -> y", asm.ATE("t", "y")


@pytest.mark.parametrize(
    "data, options, message",
    [
        (FRAME.rename(columns={"age": "Agee"}), {}, "'age' is not a column.*Did you mean 'Agee'"),
        (FRAME.assign(w=[np.nan, 1, 2, 3, 4, 5]), {}, r"missing in 'w' \(1 of 6"),
        (FRAME.assign(t=1), {}, "only one arm"),
        (FRAME.assign(t=FRAME["t"] + 1), {}, "contrast="),
        (FRAME.assign(w=2 * FRAME["age"]), {}, "'age', 'w' are collinear"),
        (FRAME.assign(w=["1", "2", "3", "n/a", "5", "6"]), {}, "row 4 .* 'n/a'"),
        (FRAME.assign(y=np.inf), {}, "infinite"),
        (FRAME, {"assume": [asm.Support(0, 5)]}, r"outside Support\(0, 5\)"),
        (FRAME, {"assume": [asm.MTR]}, "with brackets"),
        (FRAME, {"adjust": ["age"]}, "not valid"),
    ],
)
def test_bad_data(data, options, message):
    before = data.copy()
    with pytest.raises(asm.InputError, match=message):
        asm.Study(GRAPH, EFFECT, data=data, **options).bounds()
    pd.testing.assert_frame_equal(data, before)


def test_bad_questions():
    model = asm.Study("t -> y", EFFECT, data=FRAME.assign(y=[0, 1, 1, 0, 0, 1])).relax(asm.MSM())
    with pytest.raises(ValueError, match=r"Lambda must be at least 1; got 0\.5"):
        model.at(Lambda=0.5)
    with pytest.raises(asm.InputError, match="Did you mean 'Lambda'"):
        model.at(lambda_=2)
    with pytest.raises(asm.InputError, match="no smallest violation"):
        asm.published(1).relax(asm.Confounder()).tipping_point()
    with pytest.raises(asm.Refused, match="rival models"):
        asm.published(1).relax(asm.Confounder(), asm.PartialR2())
    with pytest.raises(asm.Refused, match="no data"):
        asm.Study(GRAPH, EFFECT).bounds()


Y, T = asm.Var("my y"), asm.Var("lambda")


@pytest.mark.parametrize(
    "value",
    [
        asm.ATE("t", "y", contrast=("a", "b"), given=(T > 1) & ~(Y == "x")),
        asm.NIE("t", "y", mediator="m", at=0),
        asm.Contrast({"a": -1, "b": 1}, "y"),
        asm.E(Y(**{"lambda": 1}) - Y(**{"lambda": 0}), given=T == 1),
        asm.Support(0, np.inf),
        asm.MTS(given=["x"], decreasing=True),
        asm.Bias(0.1 * asm.Parameter("E", lower=0) ** 2),
        asm.Moments({asm.cov("a", "b"): 3, asm.P(T == 1): 0.4}),
        asm.Through([{"a": 1}]),
        asm.Ray(a=1 / 3, **{"lambda": 2}),
        asm.Graph('"a b" -> c'),
    ],
    ids=repr,
)
def test_declarations_rebuild_from_their_repr(value):
    rebuilt = eval(repr(value), {n: getattr(asm, n) for n in asm.__all__ if f"{n}(" in repr(value)})
    assert rebuilt == value == pickle.loads(pickle.dumps(value))
    assert hash(rebuilt) == hash(value)


def test_unequal_events_make_unequal_declarations():
    assert asm.ATE("t", "y", given=T == 1) != asm.ATE("t", "y", given=T == 0)
    with pytest.raises(TypeError, match="no truth value"):
        bool(T == 1)


def test_importing_is_light():
    code = "import sys, assumptio as a; a.Study; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    assert not {"sympy", "cvxpy", "matplotlib"} & set(loaded.stdout.split())
