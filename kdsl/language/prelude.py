"""The definitions that every program starts with, and their documentation, read from `prelude.kernel`."""

import re
from functools import cache
from importlib.resources import files
from typing import NamedTuple

from kdsl.language.parser import read
from kdsl.language.syntax import Declaration

HELPERS = "Helpers"


class Entry(NamedTuple):
    name: str
    group: str
    signature: str
    formula: str
    summary: str
    ranges: str
    source: str


def prelude_text() -> str:
    return files("kdsl.language").joinpath("prelude.kernel").read_text(encoding="utf-8")


@cache
def prelude_definitions() -> tuple[Declaration, ...]:
    return read(prelude_text())[0]


def catalogue() -> list[Entry]:
    """The named kernels, each with what the comment above its definition says."""
    definitions = {item.name: item for item in prelude_definitions()}
    entries = []
    for group, section in re.findall(r"^## (.+)\n((?:(?!## ).*\n)*)", prelude_text(), re.MULTILINE):
        for comment, name in re.findall(r"((?:^# .*\n)+)def (\w+)", section, re.MULTILINE):
            if group != HELPERS:
                parts = re.split("Ranges:|Source:", " ".join(line[2:] for line in comment.splitlines()))
                signature, formula = str(definitions[name]).removeprefix("def ").split(" = ", 1)
                entries.append(Entry(name, group, signature, formula, *(part.strip() for part in parts)))
    return entries
