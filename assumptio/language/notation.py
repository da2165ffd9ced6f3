"""The field's notation for quantities: E[Y | T = 1], path coefficients and variances."""

from collections.abc import Collection

from assumptio.display.notation import Notation, Role, Verbatim
from assumptio.language.terms import COMPARISONS, Node, Quantity

_SIGNS = {
    "==": " = ", "!=": r" \neq ", "<=": r" \leq ", ">=": r" \geq ", "&": ", ", "|": r" \text{ or } ",
    "*": r" \cdot ", "/": "/",
}  # fmt: skip


class NotationTemplate:
    """Writes trees as a notation's LaTeX, and collects the names that they hold.

    A variable that is ``recorded`` with error gets a star.
    """

    def __init__(self, recorded: Collection[str] = ()) -> None:
        self.recorded = recorded
        self.names: list[str] = []

    def name(self, text: str) -> str:
        self.names.append(text)
        starred = text in self.recorded and not isinstance(text, Verbatim)
        return f"@{len(self.names) - 1}" + "^*" * starred

    def measure(self, op: str, of: str, given: str) -> str:
        """Return a mean ("E") or a probability ("P") of some LaTeX, perhaps given other LaTeX."""
        inside = rf"{of} \mid {given}" if given else of
        return f"E[{inside}]" if op == "E" else f"P({inside})"

    def of(self, node: Node) -> str:
        if node.op == "const":
            return self.name(Verbatim(node.args[0]))
        if node.op == "var":
            name, *pairs = node.args
            settings = ", ".join(f"{self.name(key)} = {self.of(value)}" for key, value in pairs)
            return self.name(name) + f"({settings})" * bool(pairs)
        if node.op in ("E", "P"):
            return self.measure(
                node.op, self.of(node.args[0]), "".join(map(self.of, node.args[1:]))
            )
        if node.op in ("cov", "coef", "noise"):
            return rf"\mathrm{{{node.op}}}({', '.join(map(self.name, node.args))})"
        if node.op == "abs":
            return f"|{self.of(node.args[0])}|"
        parts = [self._nested(part, node) for part in node.args]
        if node.op == "~":
            return rf"\text{{not }}{parts[0]}"
        if node.op == "**":
            return f"{parts[0]}^{{{parts[1]}}}"
        return _SIGNS.get(node.op, f" {node.op} ").join(parts)

    def _nested(self, part: Node, whole: Node) -> str:
        simple = part.op in ("const", "var", "E", "P", "abs")
        listed = whole.op in ("&", "|") and (part.op in COMPARISONS or part.op == whole.op)
        return self.of(part) if simple or listed else f"({self.of(part)})"


def notation_of(quantity: Quantity, recorded: Collection[str] = ()) -> Notation:
    """Return how a quantity is written, and what it means."""
    node = quantity.node
    names = node.args
    if node.op == "coef":
        return path_coefficient(*names)
    if node.op == "noise" and len(names) == 1:
        return Notation(r"\sigma^2_{@0}", "the variance of the disturbance of @0", names)
    if node.op == "noise":
        meaning = "the covariance of the disturbances of @0 and @1"
        return Notation(r"\omega_{@0@,@1}", meaning, names)
    if node.op == "cov":
        return covariance(*names)
    template = NotationTemplate(recorded)
    return Notation(template.of(node), "", tuple(template.names))


def path_coefficient(cause: str, effect: str) -> Notation:
    """Return the notation of the coefficient on an edge."""
    meaning = "the path coefficient of @0 on @1"
    return Notation(r"\beta_{@0@,@1}", meaning, (cause, effect), Role.PARAMETER)


def covariance(a: str, b: str, given: tuple[str, ...] = ()) -> Notation:
    """Return the notation of a covariance, or of that of the residuals on ``given``."""
    held = [f"@{place}" for place in range(2, len(given) + 2)] if len(given) <= 2 else []
    script = rf" \cdot {'@,'.join(held) or 'X'}" * bool(given)
    meaning = "the variance of @0" if a == b else "the covariance of @0 and @1"
    meaning += f", given {' and '.join(held) or 'the covariates'}" * bool(given)
    latex = rf"\sigma^2_{{@0{script}}}" if a == b else rf"\sigma_{{@0@,@1{script}}}"
    return Notation(latex, meaning, (a, b, *given[: len(held)]))
