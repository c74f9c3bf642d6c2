"""The Python names that the docs show stay exported, typed and callable as they were released.

api.txt has a line for each: `MODULE:NAME`, then its parameters if it is called. Lines are only ever added.
"""

import ast
import importlib
import inspect
import pkgutil
import re
from pathlib import Path

import pytest

from tracerig.paths import shipped

LINES = Path(__file__).with_name("api.txt").read_text().splitlines()
RELEASED = {
    name: parameters[:-1] if parameters else None
    for name, _, parameters in (line.partition("(") for line in LINES)
}
EMPTY = inspect.Parameter.empty


def breaks(released, now):
    """How a call that fits the parameters `released` could fail on the signature `now`."""
    before = inspect.signature(eval(f"lambda {released}: None")).parameters
    names = list(now.parameters)
    for position, (name, old) in enumerate(before.items()):
        new = now.parameters.get(name)
        if new is None:
            yield f"{name} is gone"
        elif old.kind != old.KEYWORD_ONLY and (new.kind, names.index(name)) != (old.kind, position):
            yield f"{name} has moved"
        elif old.default is not EMPTY and new.default is EMPTY:
            yield f"{name} is required"
    for name, new in now.parameters.items():
        if name not in before and new.default is EMPTY:
            yield f"{name} is required"


def test_every_name_that_the_docs_import_is_held():
    pages = [shipped() / "README.md", *(shipped() / "docs").rglob("*.md")]
    examples = [code for page in pages for code in re.findall(r"```python\n(.*?)```", page.read_text(), re.S)]
    imported = {
        f"{node.module}:{alias.name}"
        for code in examples
        for node in ast.walk(ast.parse(code))
        if isinstance(node, ast.ImportFrom) and node.module.startswith("tracerig")
        for alias in node.names
    }
    assert imported
    assert imported - RELEASED.keys() == set()


@pytest.mark.parametrize(("name", "parameters"), RELEASED.items(), ids=list(RELEASED))
def test_a_released_name_is_exported_typed_and_takes_the_same_calls(name, parameters):
    module, _, inner = name.partition(":")
    top = inner.partition(".")[0]
    exported = getattr(importlib.import_module(module), "__all__", None)
    found = pkgutil.resolve_name(name)
    assert top in exported if exported else pkgutil.resolve_name(f"{module}:{top}").__module__ == module
    if parameters is not None:
        now = inspect.signature(found)
        assert list(breaks(parameters, now)) == []
        assert {each.name for each in now.parameters.values() if each.annotation is EMPTY} <= {"self"}
        assert inspect.isclass(found) or now.return_annotation is not EMPTY


def test_type_checkers_are_told_to_read_the_annotations():
    assert (shipped() / "src/tracerig/py.typed").exists()


@pytest.mark.parametrize(
    ("now", "said"),
    [
        (lambda a, b=1, d=1, *, c=1: None, []),
        (lambda a, *, c=1: None, ["b is gone"]),
        (lambda a, d=1, b=1, *, c=1: None, ["b has moved"]),
        (lambda a, b=1, *, c, d: None, ["c is required", "d is required"]),
    ],
)
def test_a_break_would_be_seen(now, said):
    assert list(breaks("a, b=..., *, c=...", inspect.signature(now))) == said
