"""The source stays easy to find one's way in."""

import ast
from collections import Counter
from pathlib import Path

ROOT = Path(__file__).parents[1]
MOST_LINES = 50  # in a function, less its docstring


def module_name(path):
    parts = path.relative_to(ROOT).with_suffix("").parts
    return ".".join(parts).removeprefix("solvers.").removesuffix(".__init__")


TREES = {
    module_name(path): ast.parse(path.read_text(encoding="utf-8"))
    for folder in ("assumptio", "solvers")
    for path in (ROOT / folder).rglob("*.py")
}


def nodes(kind):
    for module, tree in TREES.items():
        yield from ((module, node) for node in ast.walk(tree) if isinstance(node, kind))


def test_a_class_name_means_one_thing():
    counts = Counter(node.name for _, node in nodes(ast.ClassDef))
    assert [name for name, count in counts.items() if count > 1] == []


def test_no_two_modules_import_each_other():
    imports = set()
    for module, node in nodes(ast.ImportFrom):
        for alias in node.names:
            submodule = f"{node.module}.{alias.name}"
            imports.add((module, submodule if submodule in TREES else node.module))
    assert sorted(pair for pair in imports if pair[::-1] in imports) == []


def test_a_function_fits_on_a_screen():
    def length(function):
        has_docstring = ast.get_docstring(function) is not None and len(function.body) > 1
        return function.end_lineno - function.body[has_docstring].lineno + 1

    long = [(module, f.name) for module, f in nodes(ast.FunctionDef) if length(f) > MOST_LINES]
    assert long == []
