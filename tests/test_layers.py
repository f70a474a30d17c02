import ast
import subprocess
import sys
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

import kdsl

LAYERS = [
    "language",
    "table",
    "splits",
    "analysis",
    "compiler",
    "io",
    "model",
    "svm",
    "cluster",
    "search",
    "scoring",
    "cli",
]
PACKAGE = Path(kdsl.__file__).parent


def imported_modules(path):
    """Wherever in the file, so lazy imports and those for type checking count too."""
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import"
        if isinstance(node, ast.Import | ast.ImportFrom):
            for alias in node.names:
                parts = [*(getattr(node, "module", None) or alias.name).split("."), alias.name]
                if parts[0] == "kdsl":
                    module, member = ".".join(parts[:-1]), ".".join(parts)
                    yield member if member in MODULES else module


MODULES = {
    ".".join(("kdsl", *path.relative_to(PACKAGE).with_suffix("").parts)): path
    for path in PACKAGE.rglob("*.py")
}


def test_no_module_is_in_an_import_cycle():
    TopologicalSorter({name: set(imported_modules(path)) for name, path in MODULES.items()}).prepare()
    assert "kdsl.language.terms" in imported_modules(MODULES["kdsl.language.quoting"])


def test_the_layers_are_the_folders():
    assert {path.parent.name for path in PACKAGE.glob("*/__init__.py")} == set(LAYERS)


@pytest.mark.parametrize("layer", LAYERS)
def test_a_layer_imports_only_from_those_before_it(layer):
    for path in (PACKAGE / layer).rglob("*.py"):
        assert {module.split(".")[1] for module in imported_modules(path)} <= set(
            LAYERS[: LAYERS.index(layer) + 1]
        ), path


@pytest.mark.parametrize(
    ("code", "unwanted"),
    [
        ("import kdsl.cli.app", "numpy numba sklearn sympy pandas matplotlib lark"),
        ("import kdsl; kdsl.check('rbf(1)')", "numba sklearn sympy pandas matplotlib"),
        ("import kdsl; kdsl.KernelSVC().fit([[0], [1]], [0, 1])", "sympy matplotlib"),
    ],
)
def test_nothing_heavy_loads_before_it_is_needed(code, unwanted):
    command = [sys.executable, "-c", f"{code}; import sys; print(*sys.modules)"]
    loaded = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()
    assert "kdsl" in loaded and not set(loaded) & set(unwanted.split())
