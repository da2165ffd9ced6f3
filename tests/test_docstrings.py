"""Every public name has a numpydoc docstring that matches its signature."""

import importlib
import inspect
import re
from pathlib import Path

import pytest
from numpydoc.docscrape import NumpyDocString

import assumptio as asm

REFERENCE = (Path(__file__).parents[1] / "docs" / "reference.md").read_text(encoding="utf-8")
EXPORTED = {name: getattr(asm, name) for name in asm.__all__ if name != "__version__"}
ANSWERS = {
    name: getattr(importlib.import_module(module), name)
    for module, name in re.findall(r"autoclass:: (assumptio\.[\w.]+)\.(\w+)", REFERENCE)
}
PUBLIC = EXPORTED | ANSWERS

#: The library builds these, so their constructors' arguments are not the user's concern.
RETURNED = {*ANSWERS, "Bounds", "Estimate", "Formula", "Model", "Posterior", "Problem", "Stage"}
RETURNED |= {"TippingPoint"}
#: The classes whose methods users call, as the reference lists them.
WITH_METHODS = re.findall(r"autoclass:: (?:[\w.]+\.)?(\w+)\n   :members:\n", REFERENCE)
METHODS = {
    f"{name}.{method}": getattr(PUBLIC[name], method)
    for name in WITH_METHODS
    for method, member in vars(PUBLIC[name]).items()
    if not method.startswith("_")
    and f"{name}.{method}" != "Bounds.on"  # the library's own constructor
    and inspect.isfunction(getattr(member, "__func__", member))
    and (member.__doc__ or not hasattr(PUBLIC[name].__base__, method))  # else the base documents it
}


def arguments(function):
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:  # an exception that takes any message
        return set()
    # An estimand fills in its own `event`, from an outcome such as Risk.
    filled_in = {"event"} if hasattr(function, "uncensored") else set()
    return {each.name for each in parameters} - {"self"} - filled_in


def check_parameters(function, docstring):
    documented = docstring["Parameters"]
    names = {name.strip(" *\\") for each in documented for name in each.name.split(",")}
    assert names == arguments(function)
    assert all(each.type and each.desc for each in documented)


def check_returns(function, docstring):
    returned = inspect.signature(function).return_annotation
    assert "Any" not in (returned, getattr(returned, "__name__", ""))
    assert returned in (None, "None") or docstring["Returns"] or docstring["Yields"]


def test_the_reference_lists_every_public_name():
    listed = re.findall(r"auto(?:class|function|exception):: (\w+)$", REFERENCE, re.MULTILINE)
    assert sorted(listed) == sorted(EXPORTED)


@pytest.mark.parametrize("name", PUBLIC)
def test_a_public_name(name):
    value = PUBLIC[name]
    docstring = NumpyDocString(inspect.cleandoc(value.__doc__))
    assert docstring["Summary"]
    assert any(line.startswith(">>>") for line in docstring["Examples"])
    if name not in RETURNED:
        check_parameters(value, docstring)
    if inspect.isfunction(value):
        check_returns(value, docstring)


@pytest.mark.parametrize("name", METHODS)
def test_a_public_method(name):
    method = METHODS[name]
    docstring = NumpyDocString(inspect.cleandoc(method.__doc__ or ""))
    assert any(docstring["Summary"])
    check_parameters(method, docstring)
    check_returns(method, docstring)
