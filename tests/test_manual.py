"""The manual's examples and the example scripts run, and the wheel holds the whole package."""

import os
import re
import runpy
import shlex
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

import kdsl
from kdsl.cli.app import main
from kdsl.language.prelude import catalogue

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_examples_run_and_its_links_lead_somewhere(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("examples").symlink_to(ROOT / "examples")
    text, names = page.read_text(encoding="utf-8"), {}
    for language, block in re.findall(r"^```(\w+)\n(.*?)^```", text, re.MULTILINE | re.DOTALL):
        if language == "python":
            exec(block, names)
        elif language == "kernel":
            assert kdsl.check(block).symmetric
        for command in re.findall(r"^kdsl (.*)", block, re.MULTILINE) if language == "sh" else ():
            with pytest.raises(SystemExit) as stop:
                main(shlex.split(command, comments=True))
            assert stop.value.code == 0, command
    for link in re.findall(r"\]\(([\w./-]+)[#)]", text):
        assert (page.parent / link).exists(), link


def test_the_manuals_table_of_kernels_is_the_preludes():
    """To renew it, paste in the rows that this prints."""
    rows = "".join(f"| `{e.signature}` | {e.summary} | {e.ranges} |\n" for e in catalogue())
    print(rows)
    assert rows in (ROOT / "docs/language.md").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("script", "result"),
    [
        ("grid_search", r"accuracy (9[5-9]|100)"),
        ("mixed_table", r"accuracy (9[5-9]|100)"),
        ("gaussian_process", r"period 1\.70; forecast for t = 15: 3\.[56]"),
        ("clustering", r"true rings 1\.00"),
    ],
)
def test_example_scripts(script, result, capsys):
    runpy.run_path(str(ROOT / "examples" / f"{script}.py"))
    assert re.search(result, capsys.readouterr().out)


def test_the_example_table_is_what_its_script_generates():
    generated = runpy.run_path(str(ROOT / "examples/make_fields.py"))["fields"]()
    assert generated.to_csv(index=False) == (ROOT / "examples/fields.csv").read_text()


def test_the_wheel_is_whole(tmp_path):
    source = tmp_path / "source"
    for name in ("kdsl", "grammar"):
        shutil.copytree(ROOT / name, source / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, source)
    wanted = {path.relative_to(source).as_posix() for path in source.glob("*/**/*.*")}
    subprocess.run(
        [sys.executable, "-m", "build", "--wheel", "--no-isolation", "-o", tmp_path, source],
        check=True,
        capture_output=True,
    )
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        assert {re.sub("^grammar/", "kdsl_grammar/", name) for name in wanted} <= set(wheel.namelist())
        wheel.extractall(tmp_path / "installed")
    code = "import kdsl, kdsl_grammar; print(kdsl.parse('rbf( 1 )'), kdsl.__file__, kdsl_grammar.__file__)"
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "installed")}
    output = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, env=environment, text=True)
    assert output.startswith("rbf(1)") and output.count("installed") == 2
