import ast
import importlib
from pathlib import Path

import pytest


@pytest.mark.parametrize(
    "path", sorted(Path(__file__).parents[1].glob("benchmarks/*.py")), ids=lambda path: path.name
)
def test_what_a_benchmark_imports_of_kdsl_is_there(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("kdsl"):
            for alias in node.names:
                assert hasattr(importlib.import_module(node.module), alias.name) or importlib.import_module(
                    f"{node.module}.{alias.name}"
                )
