"""Turn a plan of equations into a computation on covariances and stated values."""

from collections.abc import Mapping, Sequence

from assumptio.engines.linear.algebra import two_stage
from assumptio.engines.linear.computation import ONE, ZERO, TracedTerm, dot, leaf, total
from assumptio.engines.linear.identification import Solve
from assumptio.engines.linear.system import Pair, System, pair

Combination = Mapping[str, TracedTerm]


class NotDerived(LookupError):
    """The plan has no equations for an edge that is needed."""


class Chain:
    """The terms of a system, each built when it is first asked for.

    The inputs are ("cov", a, b), ("mean", a), ("parameter", name) and ("branch", node), the last
    being the sign taken for a square root. ``solves`` holds the equations that were used.
    """

    def __init__(self, system: System, plan: Mapping[Pair, Solve]) -> None:
        self.system = system
        self.plan = plan
        self.solves: dict[Solve, dict[str, TracedTerm]] = {}
        self._leaves: dict[tuple[str, ...], TracedTerm] = {}
        self._corrected: dict[str, TracedTerm] = {}
        self._sds: dict[str, TracedTerm] = {}

    def _input(self, witness: int, *key: str) -> TracedTerm:
        if key not in self._leaves:
            self._leaves[key] = leaf(key, witness)
        return self._leaves[key]

    def parameter(self, name: str) -> TracedTerm:
        return self._input(self.system.draw.parameter[name], "parameter", name)

    def mean(self, node: str) -> TracedTerm:
        return self._input(self.system.draw.mean[node], "mean", node)

    def covariance(self, a: str, b: str) -> TracedTerm:
        """Return the covariance of two true values, which is the recorded one less any error."""
        true = self.system.draw.covariance[a][b]
        name = self.system.stated.errors.get(a)
        if a != b or name is None:
            return self._input(true, "cov", *pair(a, b))
        if a not in self._corrected:
            error = self.parameter(name)
            recorded = self._input(true + error.witness, "cov", a, a)
            self._corrected[a] = (recorded - error).called("true variance", a)
        return self._corrected[a]

    def between(self, left: Combination, right: Combination) -> TracedTerm:
        inner = [dot(right.values(), [self.covariance(a, b) for b in right]) for a in left]
        return dot(left.values(), inner)

    def residual(self, node: str, parents: Sequence[str] | None = None) -> dict[str, TracedTerm]:
        """Return a node less the effects of some parents; by default, its disturbance."""
        parents = self.system.parents[node] if parents is None else parents
        return {node: ONE} | {p: -self.edge(p, node) for p in parents}

    def edge(self, cause: str, node: str) -> TracedTerm:
        if name := self.system.stated.edges.get((cause, node)):
            return self.parameter(name)
        if (solve := self.plan.get((cause, node))) is None:
            raise NotDerived(cause, node)
        if solve not in self.solves:
            self.solves[solve] = dict(zip(solve.columns, self._solved(solve), strict=True))
        return self.solves[solve][cause].called("coef", cause, node)

    def sd(self, node: str) -> TracedTerm:
        """Return the standard deviation of a disturbance."""
        disturbance = self.residual(node)
        if node not in self._sds:
            solves = {self.plan.get((p, node)) for p in self.system.parents[node]}
            fitted = len(solves) == 1 and self._is_regression(solves.pop())
            self._set_sd(
                node, "sqrt", self.between(disturbance, {node: ONE} if fitted else disturbance)
            )
        return self._sds[node]

    def _is_regression(self, solve: Solve | None) -> bool:
        """Whether the equations make the residual orthogonal to every parent, which shortens sums."""
        if solve is None or solve.known or {y for y, _ in solve.rows} != set(solve.columns):
            return False
        stated = self.system.stated
        v = solve.node
        plain = all(not less and not stated.products(y, v) for y, less in solve.rows)
        return plain and len(solve.columns) == len(self.system.parents[v])

    def _set_sd(self, node: str, op: str, argument: TracedTerm) -> TracedTerm:
        term = TracedTerm(op, (argument,), self.system.draw.sd[node])
        self._sds[node] = term.called("noise sd", node)
        return term

    def shared(self, a: str, b: str) -> TracedTerm:
        """Return the stated covariance of two disturbances."""
        products = self.system.stated.products(a, b)
        return total(
            self.parameter(names[0]) * (self.parameter(names[1]) if names[1:] else ONE)
            for names in products
        )

    def _solved(self, solve: Solve) -> list[TracedTerm]:
        v = solve.node
        correlations = self.system.stated.correlations
        rows = [self.residual(*row) for row in solve.rows]
        rest = self.residual(v, solve.known)
        matrix = [[self.between(row, {p: ONE}) for p in solve.columns] for row in rows]
        pooled = len(rows) > len(solve.columns)
        weights = [[self.between(a, b) for a in rows] for b in rows] if pooled else []
        side = []
        per_sd = []
        for (y, _), row in zip(solve.rows, rows, strict=True):
            name = correlations.get(pair(y, v))
            side.append(self.between(row, rest) - (ZERO if name else self.shared(y, v)))
            per_sd.append(self.parameter(name) * self.sd(y) if name else ZERO)
        if all(term is ZERO for term in per_sd):
            return two_stage(weights, matrix, [side])[0]
        plain, drift = two_stage(weights, matrix, [side, per_sd])
        for p, first, second in zip(solve.columns, plain, drift, strict=True):
            first.called("slope", p, v)
            second.called("drift", p, v)
        disturbance = rest | {p: -slope for p, slope in zip(solve.columns, plain, strict=True)}
        moved = dict(zip(solve.columns, drift, strict=True))
        if self._is_regression(solve):
            base = self.between(disturbance, rest).called("residual variance", v)
            explained = dot([moved[y] for y, _ in solve.rows], per_sd)
            sd = self._set_sd(v, "sqrt", base / (ONE - explained))
        else:
            sd = self._root(v, disturbance, moved)
        return [first - sd * second for first, second in zip(plain, drift, strict=True)]

    def _root(self, v: str, disturbance: Combination, drift: Combination) -> TracedTerm:
        """Solve s**2 = Var(noise + s * drift) for the standard deviation s of v's disturbance."""
        base = self.between(disturbance, disturbance).called("residual variance", v)
        half = self.between(disturbance, drift)
        left = ONE - self.between(drift, drift)
        if not half.witness:  # as in least squares, whose residual is orthogonal to the regressors
            return self._set_sd(v, "sqrt", base / left)
        root = TracedTerm("sqrt", (half * half + base * left,), 1)
        return self._set_sd(v, "positive", base / (self._input(1, "branch", v) * root - half))

    def left_by_loadings(self) -> list[TracedTerm]:
        """Return, row by row, the disturbances' covariance matrix less the stated latents' part."""
        loaded = sorted(set().union(*self.system.stated.loadings))
        try:
            disturbances = {v: self.residual(v) for v in loaded}
        except NotDerived:
            return []
        return [
            self.between(disturbances[a], disturbances[b]) - self.shared(a, b)
            for a in loaded
            for b in loaded
        ]
