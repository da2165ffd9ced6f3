"""Linear models with known coefficients, worked by matrix inversion."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

import assumptio as asm
from assumptio.engines.linear.identification import plan_edges
from assumptio.engines.linear.setting import Setting
from assumptio.engines.linear.system import System


@dataclass
class Model:
    """``edges[i, j]`` is the effect of node i on node j; ``noise`` is the disturbances' covariance."""

    names: list
    edges: np.ndarray
    noise: np.ndarray

    @property
    def effects(self):
        return np.linalg.inv(np.eye(len(self.names)) - self.edges)

    @property
    def covariance(self):
        matrix = self.effects.T @ self.noise @ self.effects
        return pd.DataFrame(matrix, index=self.names, columns=self.names)

    @property
    def directed(self):
        return [(self.names[i], self.names[j]) for i, j in np.argwhere(self.edges)]

    @property
    def bidirected(self):
        return [(self.names[i], self.names[j]) for i, j in np.argwhere(np.triu(self.noise, 1))]

    @property
    def text(self):
        arrows = [f"{a} -> {b}" for a, b in self.directed]
        return "; ".join([*self.names, *arrows, *(f"{a} <-> {b}" for a, b in self.bidirected)])

    def at(self, matrix, a, b):
        return matrix[self.names.index(a), self.names.index(b)]

    def values(self):
        found = {asm.coef(a, b): self.at(self.edges, a, b) for a, b in self.directed}
        pairs = [*self.bidirected, *((v, v) for v in self.names)]
        return found | {asm.noise(a, b): self.at(self.noise, a, b) for a, b in pairs}

    def sample(self, rng, n):
        noise = rng.multivariate_normal(np.zeros(len(self.names)), self.noise, n)
        return pd.DataFrame(noise @ self.effects, columns=self.names)


def model_of(edges, shared=None):
    """Build a model with unit disturbance variances from {"a b": value} dictionaries."""
    shared = shared or {}
    names = sorted({name for key in (*edges, *shared) for name in key.split()})
    model = Model(names, np.zeros((len(names),) * 2), np.eye(len(names)))
    for key, value in edges.items():
        model.edges[*map(names.index, key.split())] = value
    for key, value in shared.items():
        i, j = map(names.index, key.split())
        model.noise[i, j] = model.noise[j, i] = value
    return model


def random_model(rng, size, parents=2.5, confounded=1.2):
    """Draw a model in which a node has about so many neighbours of each kind."""

    def draw(neighbours, largest):
        present = np.triu(rng.random((size, size)) < neighbours / (size - 1), 1)
        return (
            present
            * rng.uniform(0.3, 1, present.shape)
            * rng.choice([-largest, largest], present.shape)
        )

    edges, shared = draw(parents, 1), draw(confounded, 0.6)
    shared += shared.T
    noise = shared + np.diag(np.abs(shared).sum(axis=1) + rng.uniform(0.5, 1.5, size))
    return Model([f"v{i}" for i in rng.permutation(size)], edges, noise)


def posit(rng, model, correlations=True):
    """Pick some relaxations, and return them with their true values and the recorded covariance."""
    relaxations, values, recorded = [], {}, model.covariance
    for a, b in model.directed:
        if rng.random() < 0.12:
            relaxations.append(asm.Edge(a, b, name := f"e_{a}_{b}"))
            values[name] = model.at(model.edges, a, b)
    for a, b in model.bidirected:
        if rng.random() < 0.3:
            scale = "correlation" if correlations and rng.random() < 0.5 else "covariance"
            relaxations.append(asm.Correlated(a, b, name := f"c_{a}_{b}", scale=scale))
            spread = np.sqrt(model.at(model.noise, a, a) * model.at(model.noise, b, b))
            values[name] = model.at(model.noise, a, b) / (spread if scale == "correlation" else 1)
    for v in model.names:
        if rng.random() < 0.06:
            relaxations.append(asm.Mismeasured(v, name := f"m_{v}"))
            values[name] = rng.uniform(0.1, 1)
            recorded.loc[v, v] += values[name]
    return relaxations, values, recorded


def identified_edges(model, relaxations):
    """Return a test of local identification, from the covariance's Jacobian in what is unknown."""
    stated = {(type(each).__name__, *each.variables) for each in relaxations}
    free = [edge for edge in model.directed if ("Edge", *edge) not in stated]
    pairs = [ends for ends in model.bidirected if ("Correlated", *ends) not in stated]
    effects, covariance, columns = model.effects, model.covariance.to_numpy(), []
    for a, b in free:
        columns.append(np.outer(covariance[model.names.index(a)], effects[model.names.index(b)]))
    for a, b in [*pairs, *((v, v) for v in model.names)]:
        columns.append(np.outer(effects[model.names.index(a)], effects[model.names.index(b)]))
    jacobian = np.array([(c + c.T).ravel() / np.linalg.norm(c) for c in columns]).T
    _, sizes, axes = np.linalg.svd(jacobian, full_matrices=False)
    flat = axes[sizes < 1e-10]
    return {edge: bool(np.abs(flat[:, j]).max(initial=0) < 1e-6) for j, edge in enumerate(free)}


def edge_counts(graphs):
    """Count the edges that are locally identified and that are derived, on random graphs."""
    rows = []
    for seed in range(graphs):
        rng = np.random.default_rng(seed)
        model = random_model(rng, rng.integers(3, 13))
        relaxations, _, _ = posit(rng, model, correlations=False)
        problem = asm.Study(model.text, asm.ATE(*model.names[:2])).problem
        setting = Setting.of(replace(problem, relaxations=tuple(relaxations)))
        plan = plan_edges(System.of(setting.graph, setting.stated))
        truth = identified_edges(model, relaxations)
        rows.append((1, sum(truth.values()), len(plan), sum(not truth[edge] for edge in plan)))
    columns = ["graphs", "identified", "derived", "derived_but_not_identified"]
    return pd.DataFrame([np.sum(rows, axis=0)], columns=columns).eval(
        "share = derived / identified"
    )
