"""`kdsl check` and `kdsl kernels`."""

from itertools import groupby

from kdsl.cli.console import print_json, say
from kdsl.cli.options import DataOptions, in_order_of, kernel_argument, on_file
from kdsl.language import prelude


def check(kernel: str, source: DataOptions | None, as_json: bool) -> bool:
    """Whether the kernel is proved valid."""
    from kdsl.analysis.check import check

    program, rows = kernel_argument(kernel), None
    if source:
        program, _, rows = on_file(program, in_order_of(program, source.load(need_labels=False)))
    report = check(program, rows)
    print_json(report.to_record()) if as_json else say(str(report))
    return report.psd is True


def catalogue(as_json: bool) -> None:
    if as_json:
        print_json([entry._asdict() for entry in prelude.catalogue()])
        return
    for group, entries in groupby(prelude.catalogue(), lambda entry: entry.group):
        say(f"{group}\n")
        for entry in entries:
            details = entry.summary, f"Ranges: {entry.ranges}", f"Source: {entry.source}"
            say(f"  {entry.signature} = {entry.formula}", *(f"      {line}" for line in details), "")
