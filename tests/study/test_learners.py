"""The user's learners are used by scikit-learn's conventions."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit
from sklearn.compose import ColumnTransformer
from sklearn.ensemble import RandomForestRegressor, StackingClassifier, StackingRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression, RidgeClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from sklearn.svm import SVC

import assumptio as asm

LINE = LinearRegression()


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(0)
    x, site = rng.normal(size=800), rng.choice(["a", "b", "c"], 800)
    t = (rng.random(800) < expit(x)) * 1
    y = t + 2 * x + (site == "b") + rng.normal(size=800)
    return pd.DataFrame({"x": x, "site": site, "t": t, "y": y, "w": rng.uniform(1, 5, 800)})


def estimate(data, outcome=LINE, treatment=LINE):
    estimator = asm.PartiallyLinear(outcome, treatment)
    graph = "{x site} -> {t y}; t -> y"
    return asm.Study(graph, asm.ATE("t", "y"), data=data, estimator=estimator).bounds().lower


@pytest.mark.parametrize(
    "learner", [SVC(), RidgeClassifier(), make_pipeline(StandardScaler(), SVC())]
)
def test_labels_are_never_taken_for_probabilities(frame, learner):
    with pytest.raises(asm.Refused, match="no predict_proba.*CalibratedClassifierCV"):
        estimate(frame, treatment=learner)


def test_a_classifier_is_refused_for_a_measurement(frame):
    with pytest.raises(asm.InputError, match="use a regressor"):
        estimate(frame, outcome=LogisticRegression())


def test_what_a_learner_had_learned_is_forgotten(frame):
    def forest():
        return RandomForestRegressor(10, warm_start=True, random_state=0)

    used = forest().fit(np.column_stack([frame.site == "b", frame.site == "c", frame.x]), frame.y)
    trees = list(used.estimators_)
    assert estimate(frame, used) == estimate(frame, forest())
    assert used.estimators_ == trees


def test_stacks(frame):
    outcome = StackingRegressor([("line", LinearRegression())])
    treatment = StackingClassifier([("logit", LogisticRegression())])
    for data in (frame, asm.Data(frame, weights="w")):
        assert estimate(data, outcome, treatment) == pytest.approx(1, abs=0.2)  # 2.5 errors


@pytest.mark.parametrize(
    "learner",
    [
        make_pipeline(StandardScaler(), LinearRegression()),
        make_pipeline(StandardScaler(), make_pipeline(StandardScaler(), LinearRegression())),
        GridSearchCV(
            make_pipeline(StandardScaler(), LinearRegression()),
            {"standardscaler__with_mean": [True]},
        ),
    ],
)
def test_weights_reach_the_end_of_a_pipeline(frame, learner):
    data = asm.Data(frame, weights="w")
    assert estimate(data, learner) == pytest.approx(estimate(data), rel=1e-9)


def test_a_learner_that_cannot_be_weighted_is_refused(frame):
    with pytest.raises(asm.Refused, match="KNeighborsRegressor takes no sample_weight"):
        estimate(asm.Data(frame, weights="w"), make_pipeline(KNeighborsRegressor()))


@pytest.mark.parametrize(
    "step",
    [
        ColumnTransformer([("scale", StandardScaler(), ["x"])], remainder="passthrough"),
        ColumnTransformer(
            [("a", OneHotEncoder(drop="first"), ["site"]), ("b", "passthrough", ["x"])]
        ),
        FunctionTransformer(lambda table: table[["x", *table.filter(like="site[")]]),
        FunctionTransformer(lambda array: array[:, ::-1]),
    ],
)
def test_columns_by_name_or_position(frame, step):
    assert estimate(frame, make_pipeline(step, LinearRegression())) == pytest.approx(
        estimate(frame)
    )


def test_a_column_that_is_not_there_is_explained(frame):
    step = ColumnTransformer([("scale", StandardScaler(), ["age"])])
    with pytest.raises(asm.InputError, match=r"was given the columns.*'x'"):
        estimate(frame, make_pipeline(step, LinearRegression()))


@pytest.mark.parametrize(
    "prior", [asm.BenchmarkedPrior, {"b": stats.beta}, {"b": stats.norm}, {"b": stats.Normal}]
)
def test_a_prior_that_was_not_called(prior):
    model = asm.published(2.0, se=1.0).relax(asm.Bias(asm.Parameter("b")))
    with pytest.raises(asm.InputError, match="Call"):
        model.posterior(prior)
