"""`kdsl check` and `kdsl kernels`."""

from dataclasses import replace
from itertools import groupby
from typing import TYPE_CHECKING

from kdsl.cli.console import print_json, say
from kdsl.cli.options import DataOptions, kernel_argument, on_file
from kdsl.language import prelude

if TYPE_CHECKING:
    from kdsl.io.dataset import Data
    from kdsl.language.program import Program


def check(kernel: str, source: DataOptions | None, as_json: bool) -> bool:
    """Whether the kernel is proved valid."""
    from kdsl.analysis.check import check

    program, rows = kernel_argument(kernel), None
    if source:
        program, _, rows = on_file(program, _in_order_of(program, source.load(need_labels=False)))
    report = check(program, rows)
    print_json(report.to_record()) if as_json else say(str(report))
    return report.psd is True


def _in_order_of(program: "Program", data: "Data") -> "Data":
    """With just the columns that the kernel names, so that its formula need not list them."""
    from kdsl.table.reading import as_table
    from kdsl.table.table import Layout

    own, names = program.inputs, data.table.layout.names
    if own and own.names and isinstance(names, tuple) and set(own.names) <= set(names):
        return replace(data, table=as_table(data.table, Layout(*own)))
    return data


def catalogue(as_json: bool) -> None:
    if as_json:
        print_json([entry._asdict() for entry in prelude.catalogue()])
        return
    for group, entries in groupby(prelude.catalogue(), lambda entry: entry.group):
        say(f"{group}\n")
        for entry in entries:
            details = entry.summary, f"Ranges: {entry.ranges}", f"Source: {entry.source}"
            say(f"  {entry.signature} = {entry.formula}", *(f"      {line}" for line in details), "")
