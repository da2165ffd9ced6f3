"""Lay out a fit's rows as data, with its variables as nodes and its own columns as terms."""

from collections.abc import Iterable, Sequence
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd

from assumptio.data.sources import Data
from assumptio.errors import Refused
from assumptio.graph import Graph
from assumptio.language.regressors import EncodedTerm
from assumptio.shortcuts.fitted.design import DesignTerm
from assumptio.shortcuts.fitted.fit import OutsideFit
from assumptio.shortcuts.fitted.levels import factor_levels
from assumptio.shortcuts.fitted.treatment import Treatment


def confounded_graph(
    treatment: str, outcome: str, covariates: Iterable[str], instruments: Sequence[str] = ()
) -> Graph:
    """Return the graph in which each covariate causes all else."""
    graph = nx.DiGraph([(treatment, outcome)])
    graph.add_edges_from((name, treatment) for name in instruments)
    ends = (treatment, outcome, *instruments)
    graph.add_edges_from((name, end) for name in covariates for end in ends)
    if instruments:
        graph.graph["bidirected"] = [(treatment, outcome)]
    return Graph.from_networkx(graph)


def _same_groups(first: Any, second: Any) -> bool:
    codes = [pd.factorize(pd.Series(labels))[0] for labels in (first, second)]
    return bool(np.array_equal(codes[0], codes[1]))


class FitRows:
    """The columns of a fit's data, gathered under names that do not clash."""

    def __init__(self, fit: OutsideFit, treatment: Treatment) -> None:
        self.fit = fit
        self.treatment = treatment
        self.columns: dict[str, Any] = {}
        self.factors: list[str] = []
        self.terms: list[EncodedTerm] = []
        self.own_terms = [term for term in fit.terms if term.label != treatment.term.label]

        self.columns[treatment.name] = treatment.values.to_numpy()
        if treatment.term.levels or not pd.api.types.is_numeric_dtype(treatment.values):
            self.factors.append(treatment.name)
        self.covariates = list(dict.fromkeys(v for t in self.own_terms for v in t.variables))
        self.columns.update(dict.fromkeys(self.covariates))
        effects = [self._add_effect(name, labels) for name, labels in fit.effects.items()]
        self.outcome = self.add(fit.outcome, fit.response)
        for term in self.own_terms:
            self._add_term(term)
        self.covariates += effects
        instruments = pd.DataFrame() if fit.instruments is None else fit.instruments
        self.instruments = [
            self.add(name, instruments[name].to_numpy()) for name in instruments.columns
        ]

    def add(self, name: str, values: Any) -> str:
        """Add a column, and return the name that it got."""
        while name in self.columns:
            name += "_"
        self.columns[name] = values
        return name

    def _add_effect(self, name: str, labels: Any) -> str:
        name = self.add(name, np.asarray(labels))
        self.factors.append(name)
        self.terms.append(EncodedTerm(name, (name,), (), fixed_effect=True))
        return name

    def _add_term(self, term: DesignTerm) -> None:
        design = self.fit.design
        name = term.variables[0]
        alone = sum(other.variables == (name,) for other in self.own_terms) == 1
        if alone and (levels := factor_levels(self.fit, term)) is not None:
            self.columns[name] = levels.to_numpy()
            self.factors.append(name)
            self.terms.append(EncodedTerm(term.label, (name,), ()))
            return
        if term.columns == (name,):
            self.columns[name] = design[name].to_numpy()
            columns = [name]
        else:
            columns = [self.add(column, design[column].to_numpy()) for column in term.columns]
        self.terms.append(EncodedTerm(term.label, term.variables, tuple(columns)))
        for variable in term.variables:
            if self.columns[variable] is None:
                self.columns[variable] = self._node_values(variable, term)

    def _node_values(self, name: str, term: DesignTerm) -> Any:
        """Return a variable as it was measured or, if the library did not keep that, as it enters."""
        raw = self.fit.raw
        if raw is not None and name in raw and not raw[name].isna().any():
            if raw[name].dtype.kind not in "biuf":
                self.factors.append(name)
            return raw[name].to_numpy()
        return self.fit.design[term.columns[0]].to_numpy()

    def _cluster(self, name: str, labels: Any) -> str:
        """Name a way of clustering as the factor whose levels it has, if there is one."""
        for factor in self.factors:
            if factor != self.treatment.name and _same_groups(self.columns[factor], labels):
                return factor
        return self.add(name, np.asarray(labels))

    def data(self) -> Data:
        fit = self.fit
        if len(fit.clusters) > 2:
            raise Refused("Clusters in more than two ways cannot be carried over; refit with two.")
        design: dict[str, Any] = {}
        if fit.weights is not None and np.ptp(fit.weights):
            design["weights"] = self.add("weights", fit.weights)
        if fit.counts is not None and (fit.counts != 1).any():
            design["counts"] = self.add("counts", fit.counts)
        if fit.clusters:
            design["cluster"] = [self._cluster(*each) for each in fit.clusters.items()]
        return Data(pd.DataFrame(self.columns), factors=self.factors, **design)

    def graph(self) -> Graph:
        return confounded_graph(
            self.treatment.name, self.outcome, self.covariates, self.instruments
        )
