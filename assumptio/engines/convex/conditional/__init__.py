"""The program at each value of the covariates, on fitted distributions.

Write p(x) for the distribution of the instrument, the treatment and the outcome given x, and V(p) for
the program's minimum. An end of the set is E[V(p(X))]. A share of units that is allowed to break an
assumption ties the values of x together, and gets a multiplier m: the end is the greatest, over m, of
E[V_m(p(X))] - m * share, where V_m adds m to the cost of each such unit.

Each row's score is V at a distribution fitted to other rows, plus its derivative towards the row's own
cell. That is the value of a feasible dual, so with the propensity right its mean is a valid bound
whatever the outcome's model (Ji, Lei and Spector 2023; Levis et al. 2025).

``canonicalisation`` reads the problem into a ``study``, ``distributions`` fits p, ``program_scores`` and
``dominance_scores`` give the scores, ``bounds`` turns scores into limits, and ``surface``
joins them to what else is known.
"""
