"""Small populations, written out in full, against which formulas are checked."""

import operator
from itertools import product

import numpy as np
import pandas as pd

import assumptio as asm

OPERATIONS = {"==": operator.eq, "&": operator.and_, ">": operator.gt}


def column(frame, node):
    if node.op == "const":
        return node.args[0]
    if node.op == "var":
        return frame[node.args[0]]
    return OPERATIONS[node.op](*(column(frame, part) for part in node.args))


def measured(frame, quantity):
    """Return a mean or a probability in a frame of cells."""
    what, *given = quantity.node.args
    weights = frame["probability"] * (column(frame, given[0]) if given else 1)
    return float(np.average(column(frame, what), weights=weights))


def inputs(frame, formula):
    """Return the value in a frame of each of a formula's means and probabilities."""
    return {key: measured(frame, key) for key in formula.keys if not isinstance(key, str)}


def cells(seed, **sizes):
    """Return every combination of some variables' levels, each with a probability that is not small."""
    frame = pd.DataFrame(list(product(*map(range, sizes.values()))), columns=list(sizes))
    weights = np.random.default_rng(seed).uniform(1, 2.5, len(frame))
    return frame.assign(probability=weights / weights.sum())


class World:
    """A random causal model of a graph in which every node, hidden or not, is 0 or 1."""

    def __init__(self, text, seed):
        self.graph = asm.Graph(text)
        rng = np.random.default_rng(seed)
        self.chances = {
            node: rng.uniform(0.1, 0.9, (2,) * len(self.graph.parents(node)))
            for node in self.graph.order
        }

    def chance(self, node, frame):
        parents = sorted(self.graph.parents(node))
        return self.chances[node][tuple(frame[name].to_numpy() for name in parents)]

    def frame(self, **settings):
        """Return the joint distribution, with some nodes set by intervention."""
        nodes = self.graph.order
        frame = pd.DataFrame(list(product((0, 1), repeat=len(nodes))), columns=nodes)
        probability = np.ones(len(frame))
        for node in nodes:
            chance = settings[node] if node in settings else self.chance(node, frame)
            probability *= np.where(frame[node], chance, 1 - chance)
        return frame.assign(probability=probability)

    def mean(self, **settings):
        return measured(self.frame(**settings), asm.E("Y"))
