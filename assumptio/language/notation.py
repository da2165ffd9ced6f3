"""The field's notation for quantities: E[Y | T = 1], path coefficients and variances."""

from assumptio.display.notation import Notation, Role, Verbatim
from assumptio.language.terms import COMPARISONS, Node, Quantity

_SIGNS = {
    "==": " = ", "!=": r" \neq ", "<=": r" \leq ", ">=": r" \geq ", "&": ", ", "|": r" \text{ or } ",
    "*": r" \cdot ", "/": "/",
}  # fmt: skip


class _Template:
    """Writes a tree as a notation's LaTeX, and collects the names that it holds."""

    def __init__(self) -> None:
        self.names: list[str] = []

    def name(self, text: str) -> str:
        self.names.append(text)
        return f"@{len(self.names) - 1}"

    def of(self, node: Node) -> str:
        if node.op == "const":
            return self.name(Verbatim(node.args[0]))
        if node.op == "var":
            name, *pairs = node.args
            settings = ", ".join(f"{self.name(key)} = {self.of(value)}" for key, value in pairs)
            return self.name(name) + f"({settings})" * bool(pairs)
        if node.op in ("E", "P"):
            inside = r" \mid ".join(map(self.of, node.args))
            return f"E[{inside}]" if node.op == "E" else f"P({inside})"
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


def notation_of(quantity: Quantity) -> Notation:
    """Return how a quantity is written, and what it means."""
    node = quantity.node
    names = node.args
    if node.op == "coef":
        meaning = "the path coefficient of @0 on @1"
        return Notation(r"\beta_{@0@,@1}", meaning, names, Role.PARAMETER)
    if node.op == "noise" and len(names) == 1:
        return Notation(r"\sigma^2_{@0}", "the variance of the disturbance of @0", names)
    if node.op == "noise":
        return Notation(
            r"\omega_{@0@,@1}", "the covariance of the disturbances of @0 and @1", names
        )
    if node.op == "cov":
        return covariance(*names)
    template = _Template()
    return Notation(template.of(node), "", tuple(template.names))


def covariance(a: str, b: str, given: tuple[str, ...] = ()) -> Notation:
    """Return the notation of a covariance, or of that of the residuals on ``given``."""
    held = ", ".join(f"@{place}" for place in range(2, len(given) + 2))
    shown = "@,".join(held.split(", ")) if len(given) <= 2 else "X"
    script = rf" \cdot {shown}" * bool(given)
    meaning = "the variance of @0" if a == b else "the covariance of @0 and @1"
    latex = rf"\sigma^2_{{@0{script}}}" if a == b else rf"\sigma_{{@0@,@1{script}}}"
    return Notation(latex, meaning + f", given {held}" * bool(given), (a, b, *given))
