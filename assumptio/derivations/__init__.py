"""Formulas that follow from the declaration alone: the graph, the estimand and the relaxations."""
