import ast
import subprocess
import sys
from pathlib import Path

import pytest

import kdsl

LAYERS = ["language", "table", "analysis", "compiler", "io", "svm", "search", "cli"]
PACKAGE = Path(kdsl.__file__).parent


def imported_layers(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import"
        if isinstance(node, ast.Import | ast.ImportFrom):
            for alias in node.names:
                parts = [*(getattr(node, "module", None) or alias.name).split("."), alias.name]
                if parts[0] == "kdsl":
                    yield parts[1]


def test_the_layers_are_the_folders():
    assert {path.parent.name for path in PACKAGE.glob("*/__init__.py")} == set(LAYERS)


@pytest.mark.parametrize("layer", LAYERS)
def test_a_layer_imports_only_from_those_before_it(layer):
    for path in (PACKAGE / layer).rglob("*.py"):
        assert set(imported_layers(path)) <= set(LAYERS[: LAYERS.index(layer) + 1]), path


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
