"""Counterfactual variables, events, and the quantities formed from them.

``Var`` and ``Event`` overload comparisons so that users can write mathematics. Everything that is
stored holds plain :class:`Node` trees, which compare and hash as values.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Any, NoReturn

from assumptio.errors import InputError
from assumptio.language.declaration import check_name, check_value, keyword_argument

MAX_DEPTH = 200
COMPARISONS = ("==", "!=", "<", "<=", ">", ">=")


@dataclass(frozen=True, repr=False)
class Node:
    """One operation and its arguments.

    ``var`` holds a name and then (name, node) pairs, the interventions; ``const`` a number or a
    label; ``E`` and ``P`` a node and then a condition, if any; ``cov``, ``coef`` and ``noise``
    names. Arithmetic, comparisons, ``&``, ``|``, ``~`` and ``abs`` hold nodes.
    """

    op: str
    args: tuple[Any, ...]

    def __post_init__(self) -> None:
        depth = 1 + max((child.depth for child in self.children), default=0)
        if depth > MAX_DEPTH:
            raise InputError(f"An expression may nest at most {MAX_DEPTH} operations deep.")
        object.__setattr__(self, "_depth", depth)

    @property
    def depth(self) -> int:
        return int(self.__dict__["_depth"])

    @cached_property
    def children(self) -> tuple[Node, ...]:
        if self.op == "var":
            return tuple(node for _, node in self.args[1:])
        return tuple(arg for arg in self.args if isinstance(arg, Node))

    def walk(self) -> Iterator[Node]:
        """Yield this node and all below it, parents first."""
        stack = [self]
        while stack:
            yield (node := stack.pop())
            stack += reversed(node.children)

    @cached_property
    def intervened(self) -> tuple[str, ...]:
        """The variables set by an intervention anywhere in the tree."""
        pairs = (pair for node in self.walk() if node.op == "var" for pair in node.args[1:])
        return tuple(dict.fromkeys(name for name, _ in pairs))

    @cached_property
    def variables(self) -> tuple[str, ...]:
        """Every variable named in the tree."""
        names: list[str] = []
        for node in self.walk():
            if node.op in ("var", "cov", "coef", "noise"):
                names += node.args[:1] if node.op == "var" else node.args
        return tuple(dict.fromkeys([*names, *self.intervened]))

    def _write(self, code: bool, nested: bool = False) -> str:
        if self.op == "const":
            return repr(self.args[0])
        if self.op == "var":
            name, *pairs = self.args
            settings = [
                keyword_argument(key, repr(node)) if code else f"{key}={node}"
                for key, node in pairs
            ]
            return (f"Var({name!r})" if code else name) + (f"({', '.join(settings)})" * bool(pairs))
        if self.op in ("cov", "coef", "noise"):
            return f"{self.op}({', '.join(map(repr if code else str, self.args))})"
        if self.op in ("E", "P", "abs"):
            parts = [node._write(code) for node in self.args]
            return f"{self.op}({(', given=' if code else ' | ').join(parts)})"
        parts = [node._write(code, nested=True) for node in self.args]
        words = {} if code else {"==": "=", "&": "and", "|": "or", "~": "not "}
        sign = words.get(self.op, self.op)
        text = sign + parts[0] if self.op == "~" else f" {sign} ".join(parts)
        return f"({text})" if nested and (code or self.op not in COMPARISONS) else text

    def __repr__(self) -> str:
        return self._write(code=True)

    def __str__(self) -> str:
        return self._write(code=False)


def _arithmetic(op: str, *, reflected: bool = False) -> Any:
    def apply(self: Any, other: Any) -> Any:
        pair = self.node, self._operand(other)
        return self._result(Node(op, pair[::-1] if reflected else pair))

    return apply


class _Algebra:
    node: Node
    __array_ufunc__ = None  # a numpy number on the left defers to the reflected operators

    __add__ = _arithmetic("+")
    __radd__ = _arithmetic("+", reflected=True)
    __sub__ = _arithmetic("-")
    __rsub__ = _arithmetic("-", reflected=True)
    __mul__ = _arithmetic("*")
    __rmul__ = _arithmetic("*", reflected=True)
    __truediv__ = _arithmetic("/")
    __rtruediv__ = _arithmetic("/", reflected=True)
    __pow__ = _arithmetic("**")

    def _result(self, node: Node) -> Any:
        raise NotImplementedError

    def __neg__(self) -> Any:
        return -1 * self

    def __abs__(self) -> Any:
        return self._result(Node("abs", (self.node,)))

    def __repr__(self) -> str:
        return repr(self.node)

    def __str__(self) -> str:
        return str(self.node)


def _comparison(op: str) -> Any:
    def apply(self: Term, other: Any) -> Event:
        return Event(Node(op, (self.node, self._operand(other))))

    return apply


class Term(_Algebra):
    """A number that each unit has, such as Y(X=1) - Y(X=0)."""

    def __init__(self, node: Node) -> None:
        self.node = node

    @staticmethod
    def _operand(value: object) -> Node:
        if isinstance(value, Quantity):
            raise InputError(f"{value} describes the population; it cannot be mixed with a Var.")
        if isinstance(value, Term):
            return value.node
        return Node("const", (check_value("A variable's value", value),))

    def _result(self, node: Node) -> Term:
        return Term(node)

    __eq__ = _comparison("==")
    __ne__ = _comparison("!=")
    __lt__ = _comparison("<")
    __le__ = _comparison("<=")
    __gt__ = _comparison(">")
    __ge__ = _comparison(">=")

    def __hash__(self) -> int:
        return hash(self.node)

    def __bool__(self) -> NoReturn:
        raise TypeError(
            f"{self} has no truth value. Join events with & and |, each in brackets, "
            "in place of 'and', 'or' and chained comparisons."
        )


class Var(Term):
    """A variable. Calling it sets others by intervention: ``Y(X=1)`` is a potential outcome.

    Calls nest, as in the natural effects of Robins and Greenland (1992) and Pearl (2001).

    Parameters
    ----------
    name : str
        A node of the graph.

    References
    ----------
    Pearl (2001). Direct and indirect effects. Uncertainty in Artificial Intelligence 17.

    Examples
    --------
    >>> Y, M = asm.Var("Y"), asm.Var("M")
    >>> print(asm.E(Y(X=1, M=M(X=0)) - Y(X=0)))
    E(Y(M=M(X=0), X=1) - Y(X=0))
    """

    def __init__(self, name: str) -> None:
        self.name = check_name("A variable", name)
        super().__init__(Node("var", (self.name,)))

    def __call__(self, /, **settings: Any) -> Term:
        pairs = [(name, self._operand(settings[name])) for name in sorted(settings)]
        return Term(Node("var", (self.name, *pairs)))


class Event(Term):
    """A statement about a unit. Join events with ``&``, ``|`` and ``~``; as a number it is 0 or 1."""

    def __and__(self, other: Event) -> Event:
        return Event(Node("&", (self.node, check_event("Each side of &", other))))

    def __or__(self, other: Event) -> Event:
        return Event(Node("|", (self.node, check_event("Each side of |", other))))

    def __invert__(self) -> Event:
        return Event(Node("~", (self.node,)))


def check_event(role: str, value: object) -> Node:
    """Return the tree of an event."""
    node = value.node if isinstance(value, Term) else value
    if not isinstance(node, Node) or node.op not in (*COMPARISONS, "&", "|", "~"):
        raise InputError(f"{role} must be an event, such as asm.Var('sex') == 1; got {value!r}")
    return node


def _with_parameters(value: Any) -> Node:
    """Return a Parameter, or arithmetic on some, as a constant."""
    from assumptio.language.embedded import Declared

    expr = value._sympy_() if hasattr(value, "_sympy_") else value
    if bare := expr.free_symbols - {each.args[0] for each in expr.atoms(Declared)}:
        raise InputError(f"{min(map(str, bare))!r} has no range; write it as an asm.Parameter.")
    return Node("const", (expr,))


@dataclass(frozen=True, repr=False, eq=False)
class Quantity(_Algebra):
    """A number that describes the population. It is a value, so it can be a dictionary's key."""

    node: Node

    @staticmethod
    def _operand(value: object) -> Node:
        if isinstance(value, Term | str):
            raise InputError(f"{value} is not a population quantity; wrap it in asm.E or asm.P.")
        if hasattr(value, "_sympy_") or getattr(value, "free_symbols", None):
            return _with_parameters(value)
        return value.node if isinstance(value, Quantity) else Term._operand(value)

    def _result(self, node: Node) -> Quantity:
        return Quantity(node)

    def __eq__(self, other: object) -> Any:
        if not (
            isinstance(other, Quantity | Real)
            or hasattr(other, "free_symbols")
            or hasattr(other, "_sympy_")
        ):
            return NotImplemented
        node = self._operand(other)  # type: ignore[arg-type]
        return node == self.node or Inequality(self.node, node, equal=True)

    def __hash__(self) -> int:
        return hash(self.node)

    def __le__(self, other: Quantity | float) -> Inequality:
        return Inequality(self.node, self._operand(other))

    def __ge__(self, other: Quantity | float) -> Inequality:
        return Inequality(self._operand(other), self.node)

    @property
    def symbol(self) -> Any:
        """The sympy symbol that stands for this quantity in formulas."""
        from sympy import Symbol

        return Symbol(str(self))


@dataclass(frozen=True, repr=False)
class Inequality:
    """``smaller <= larger``, between population quantities; or, if ``equal``, their equation."""

    smaller: Node
    larger: Node
    equal: bool = False

    def __bool__(self) -> bool:
        if self.equal:  # two different quantities: they are also keys, and so compare as values
            return False
        raise TypeError(f"{self} has no truth value; write a chain as two inequalities.")

    def __repr__(self) -> str:
        return f"{self.smaller!r} {'==' if self.equal else '<='} {self.larger!r}"

    def __str__(self) -> str:
        return f"{self.smaller} {'=' if self.equal else '<='} {self.larger}"


def _measure(op: str, node: Node, given: Event | Node | None) -> Quantity:
    return Quantity(Node(op, (node,) if given is None else (node, check_event("given", given))))


def E(term: Term | str, given: Event | Node | None = None) -> Quantity:
    """The mean of a term, among the units for which ``given`` holds.

    Parameters
    ----------
    term : term or str
        An expression in ``Var``, or a variable's name.
    given : event, optional
        The condition.

    Returns
    -------
    Quantity
        A term that can be an estimand, or a part of a ``Restrict``.

    Examples
    --------
    >>> Y, T = asm.Var("Y"), asm.Var("T")
    >>> print(asm.E(Y(T=1) - Y(T=0), given=T == 1))
    E(Y(T=1) - Y(T=0) | T = 1)
    """
    return _measure("E", Term._operand(Var(term) if isinstance(term, str) else term), given)


def P(event: Event, given: Event | Node | None = None) -> Quantity:
    """The probability of an event, among the units for which ``given`` holds.

    Parameters
    ----------
    event : event
        A comparison of terms that are made from ``Var``.
    given : event, optional
        The condition.

    Returns
    -------
    Quantity
        A term that can be an estimand, or a part of a ``Restrict``.

    Examples
    --------
    >>> Y = asm.Var("Y")
    >>> print(asm.P((Y(T=1) == 1) & (Y(T=0) == 0)))
    P(Y(T=1) = 1 and Y(T=0) = 0)
    """
    return _measure("P", check_event("The argument of P", event), given)


def _named(*variables: Var | str) -> list[str]:
    return [v.name if isinstance(v, Var) else check_name("A variable", v) for v in variables]


def cov(a: Var | str, b: Var | str) -> Quantity:
    """The covariance of two variables; ``cov(a, a)`` is a variance.

    Parameters
    ----------
    a, b : Var or str
        Nodes of the graph.

    Returns
    -------
    Quantity
        The key by which a formula, or ``Moments``, takes this covariance.

    Examples
    --------
    >>> asm.cov("Y", "Z") == asm.cov("Z", "Y")
    True
    """
    return Quantity(Node("cov", tuple(sorted(_named(a, b)))))


def coef(cause: Var | str, effect: Var | str) -> Quantity:
    """The coefficient on the edge ``cause -> effect`` of a linear model (Wright 1921).

    Parameters
    ----------
    cause, effect : Var or str
        The two ends of the edge.

    Returns
    -------
    Quantity
        The key by which a formula takes this coefficient.

    References
    ----------
    Wright (1921). Correlation and causation. Journal of Agricultural Research 20.

    Examples
    --------
    >>> print(asm.coef("U", "T"))
    coef(U, T)
    """
    return Quantity(Node("coef", tuple(_named(cause, effect))))


def noise(a: Var | str, b: Var | str | None = None) -> Quantity:
    """The variance of a's disturbance in a linear model, or its covariance with b's.

    Parameters
    ----------
    a : Var or str
        A node of the graph.
    b : Var or str, optional
        A second node.

    Returns
    -------
    Quantity
        The key by which a formula takes this variance or covariance.

    Examples
    --------
    >>> print(asm.noise("T"), asm.noise("Y", "T"))
    noise(T) noise(T, Y)
    """
    return Quantity(Node("noise", tuple(sorted(set(_named(a, a if b is None else b))))))
