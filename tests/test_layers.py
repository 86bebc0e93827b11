"""Imports point only upward through the layers."""

import ast
from importlib.util import resolve_name
from pathlib import Path

import thermokin

LAYERS = "errors model io thermo engine simulation modularity inference identify plots dashboards"
RANK = {name: i for i, name in enumerate([*LAYERS.split(), "examples", "cli"])}
ROOT = Path(thermokin.__file__).parent


def imports(path):
    package = ".".join(path.relative_to(ROOT.parent).parts[:-1])
    tree = ast.parse(path.read_text(encoding="utf-8"))
    plots = [
        n for n in ast.walk(tree) if isinstance(n, ast.FunctionDef) and n.name.startswith("plot")
    ]
    lazy = {node for method in plots for node in ast.walk(method)}
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom):
            parts = resolve_name("." * node.level + (node.module or ""), package).split(".")
            if parts[0] == "thermokin" and parts[1:] and not (node in lazy and parts[1] == "plots"):
                yield parts[1]


def test_no_module_imports_from_a_later_layer():
    modules = [path for path in ROOT.rglob("*.py") if not path.name.startswith("_")]
    layers = {path: path.relative_to(ROOT).parts[0].removesuffix(".py") for path in modules}
    wrong = [
        (p.name, used) for p, own in layers.items() for used in imports(p) if RANK[used] > RANK[own]
    ]
    assert modules
    assert not wrong
