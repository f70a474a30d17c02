"""The commands and their options. Each imports its work when it runs, so that `--help` is quick."""

import atexit
import gc
import os
import re
import sys
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from kdsl.cli.console import announce_compiling, escape_what_streams_cannot_encode, say, tell, tell_warnings
from kdsl.cli.options import DataOptions, MachineOptions, SearchOptions
from kdsl.language.errors import KdslError

BAD_INPUT, NOT_PROVED, INTERRUPTED = 1, 3, 130
RARE_COLLECTIONS = 50_000  # Loading and compiling make many objects that last, so sweeping does not pay.

app = typer.Typer(
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)

KernelText = Annotated[str, Argument(help="A kernel's text, or a .kernel file.", metavar="KERNEL")]
DataFile = Annotated[
    str, Argument(help="LIBSVM, CSV, TSV, .data, ARFF, Parquet or xlsx; - is standard input.", metavar="DATA")
]
DataOrFolder = Annotated[
    str,
    Argument(
        help="LIBSVM, CSV, TSV, .data, ARFF, xlsx, Parquet or a folder of it; - is stdin.", metavar="DATA"
    ),
]
Json = Annotated[bool, Option("--json", help="Report as JSON.")]
Force = Annotated[bool, Option("--force", "--overwrite", help="Replace earlier output.")]
Target = Annotated[str | None, Option(metavar="COL", help="The label column, by name or number from 1.")]
AnyTarget = Annotated[str | None, Option(metavar="COL", help="The label column, or `none` if there is none.")]
Drop = Annotated[list[str] | None, Option(metavar="COL", help="A column to leave out. Repeatable.")]
Keep = Annotated[
    list[str] | None, Option(metavar="COL", help="A column to keep as it is: no id, and no nines for gaps.")
]
Groups = Annotated[str | None, Option(metavar="COL", help="Rows with one value here stay in one fold.")]
Time = Annotated[
    str | None,
    Option(
        metavar="COL",
        help="Score by forecasts in this column's order; `none` deals rows at random. [default: inferred]",
    ),
]
Missing = Annotated[
    list[str] | None, Option(metavar="TEXT", help="What stands for a gap, such as -9999. Repeatable.")
]
Encoding = Annotated[
    str | None, Option(metavar="NAME", help="Of the text, such as cp1251. [default: inferred]")
]
Task = Annotated[str | None, Option(help="classification or regression. [default: inferred]")]
Metric = Annotated[str | None, Option(help="accuracy, balanced_accuracy, f1 or auc; rmse or mae.")]
Balanced = Annotated[str | None, Option(metavar="W", help="`balanced`, or weights such as `yes=5,no=1`.")]
Scheduler = Annotated[str | None, Option(metavar="ADDRESS", help="Work on this Dask cluster.")]
Seed = Annotated[int, Option(min=0, help="One seed and budget give one result.")]
Scale = Annotated[bool, Option("--scale", help="Put the kernel `on standard(x)`.")]
Epsilon = Annotated[float, Option(min=0, help="SVR's tube, in the target's units.")]


def _version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        say(f"kdsl {version('kdsl')}")
        raise typer.Exit


@app.callback()
def root(
    version: Annotated[bool, Option("--version", callback=_version, help="Show the version.")] = False,
) -> None:
    """Write, check and evolve kernels for support vector machines.

    \b
    kdsl evolve data.libsvm -o out
    kdsl predict out/model.kdsl new.libsvm
    kdsl check "rbf(0.5) * poly(2)"
    """


@app.command()
def evolve(
    data: DataOrFolder,
    output: Annotated[
        Path | None, Option("-o", "--output", metavar="DIR", help="[default: a new kdsl-out]")
    ] = None,
    method: Annotated[str, Option(help="auto, ktree, gp, infoboost or rbf.")] = "auto",
    setting: Annotated[
        list[str] | None, Option("--set", metavar="NAME=VALUE", help="A method's setting.")
    ] = None,
    seed: Seed = 0,
    max_evaluations: Annotated[int | None, Option(min=1, help="Stop after this many candidates.")] = None,
    max_time: Annotated[float | None, Option(metavar="S", help="Search for this many seconds.")] = None,
    jobs: Annotated[int, Option(help="Threads; -1 is all cores.")] = -1,
    start: Annotated[list[str] | None, Option(metavar="KERNEL", help="A kernel to begin from.")] = None,
    max_columns: Annotated[
        int | None, Option(min=1, metavar="N", help="The most columns that the kernel may read.")
    ] = None,
    metric: Metric = None,
    class_weight: Balanced = None,
    target: Target = None,
    drop: Drop = None,
    keep: Keep = None,
    groups: Groups = None,
    time: Time = None,
    task: Task = None,
    missing: Missing = None,
    encoding: Encoding = None,
    test: Annotated[
        str | None, Option(metavar="FILE", help="Score on this file, and hold no rows back.")
    ] = None,
    cv: Annotated[int | None, Option(min=2, metavar="K", help="Score by K more searches, nested.")] = None,
    resume: Annotated[bool, Option("--resume", help="Go on from the checkpoint in DIR.")] = False,
    force: Force = False,
    scheduler: Scheduler = None,
    as_json: Json = False,
) -> None:
    """Find a kernel, and score it beside a tuned RBF, boosted trees and a linear model.

    Writes best.kernel, model.kdsl and report.html.

    \b
    kdsl evolve data.libsvm
    kdsl evolve table.csv --target species --drop year --cv 5
    kdsl evolve data.libsvm --method ktree --set population=200
    """
    from kdsl.cli.evolve import run
    from kdsl.cli.folder import claim_folder

    search = SearchOptions(
        method,
        seed,
        jobs,
        max_evaluations,
        max_time,
        metric,
        class_weight,
        start,
        setting,
        scheduler,
        max_columns,
    )
    source = DataOptions(data, target, drop, keep, groups, task, missing, encoding, time)
    with claim_folder(output, resume, force) as folder:
        if not run(source, search, folder, test, cv, resume, force, as_json):
            raise typer.Exit(INTERRUPTED)


@app.command()
def predict(
    model: Annotated[Path, Argument(metavar="MODEL")],
    data: DataOrFolder,
    probabilities: Annotated[bool, Option("--probabilities", help="Add a column for each class.")] = False,
    interval: Annotated[
        float | None,
        Option(metavar="LEVEL", help="Add `low` and `high`, which hold this share, such as 0.9."),
    ] = None,
    copy: Annotated[
        list[str] | None,
        Option(metavar="COL", help="A column of DATA to put first, such as an id. Repeatable."),
    ] = None,
    missing: Missing = None,
    encoding: Encoding = None,
    scheduler: Scheduler = None,
    as_json: Json = False,
) -> None:
    """Print one label a line, or CSV with any of the first three options. A score goes to stderr.

    \b
    kdsl predict out/model.kdsl new.csv > labels.txt
    kdsl predict out/model.kdsl new.csv --probabilities --copy id > scores.csv
    """
    from kdsl.cli.predict import run

    run(
        model,
        DataOptions(data, missing=missing, encoding=encoding),
        probabilities,
        interval,
        copy or [],
        scheduler,
        as_json,
    )


@app.command()
def fit(
    kernel: KernelText,
    data: DataFile,
    output: Annotated[Path, Option("-o", "--output", metavar="MODEL", help="The model file to write.")],
    C: Annotated[float, Option("-C", "--C", help="The cost of a margin violation.")] = 1.0,
    epsilon: Epsilon = 0.1,
    scale: Scale = False,
    class_weight: Balanced = None,
    target: Target = None,
    drop: Drop = None,
    keep: Keep = None,
    task: Task = None,
    missing: Missing = None,
    encoding: Encoding = None,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Train an SVM with a given kernel.

    \b
    kdsl fit "rbf(0.1) on standard(x)" table.csv -C 10 -o model.kdsl
    """
    from kdsl.cli.models import fit

    machine = MachineOptions(kernel, C, epsilon, scale, class_weight)
    fit(DataOptions(data, target, drop, keep, None, task, missing, encoding), machine, output, force, as_json)


@app.command()
def score(
    kernels: Annotated[list[str], Argument(help="Texts or .kernel files.", metavar="KERNEL...")],
    data: DataFile,
    C: Annotated[list[float] | None, Option("-C", "--C", help="Repeatable. [default: 1]")] = None,
    epsilon: Epsilon = 0.1,
    scale: Scale = False,
    cv: Annotated[int, Option(min=2, metavar="K", help="The number of folds.")] = 5,
    seed: Seed = 0,
    metric: Metric = None,
    class_weight: Balanced = None,
    target: Target = None,
    drop: Drop = None,
    keep: Keep = None,
    groups: Groups = None,
    time: Time = None,
    task: Task = None,
    missing: Missing = None,
    encoding: Encoding = None,
    as_json: Json = False,
) -> None:
    """Cross-validate kernels side by side, on the same folds.

    \b
    kdsl score "rbf(0.1)" "laplace(0.1)" data.libsvm --scale -C 1 -C 10
    """
    from kdsl.cli.models import score

    runs = [MachineOptions(k, c, epsilon, scale, class_weight, metric) for k in kernels for c in C or [1.0]]
    score(
        DataOptions(data, target, drop, keep, groups, task, missing, encoding, time), runs, cv, seed, as_json
    )


@app.command()
def check(
    kernel: KernelText,
    data: Annotated[str | None, Option(metavar="FILE", help="Also test on these rows.")] = None,
    target: AnyTarget = None,
    drop: Drop = None,
    missing: Missing = None,
    encoding: Encoding = None,
    strict: Annotated[bool, Option("--strict", help="Exit with 3 unless PSD is proved.")] = False,
    as_json: Json = False,
) -> None:
    """Show a kernel's type and simplest form, and prove or refute that it is valid.

    \b
    kdsl check "exp(-dist(x, z)) * (1 + dot(x, z))^2"
    kdsl check my.kernel --data table.csv --strict
    """
    from kdsl.cli.kernels import check

    if (
        not check(
            kernel,
            DataOptions(data, target, drop, missing=missing, encoding=encoding) if data else None,
            as_json,
        )
        and strict
    ):
        raise typer.Exit(NOT_PROVED)


@app.command()
def gram(
    kernel: KernelText,
    data: DataFile,
    data2: Annotated[str | None, Argument(metavar="[DATA2]", help="The training rows, as columns.")] = None,
    output: Annotated[Path | None, Option("-o", "--output", metavar="FILE", help="[default: stdout]")] = None,
    target: AnyTarget = None,
    drop: Drop = None,
    missing: Missing = None,
    encoding: Encoding = None,
    force: Force = False,
) -> None:
    """Write a Gram matrix: as NumPy's if FILE ends in .npy, else in LIBSVM's precomputed format.

    \b
    kdsl gram my.kernel train.libsvm -o train.gram && svm-train -t 4 train.gram
    kdsl gram my.kernel test.libsvm train.libsvm -o test.gram
    """
    from kdsl.cli.gram import run

    run(
        kernel,
        data,
        DataOptions(data2 or data, target, drop, missing=missing, encoding=encoding),
        output,
        force,
    )


@app.command()
def plot(
    kernel: KernelText,
    data: Annotated[str | None, Argument(metavar="[DATA]", help="[default: random rows]")] = None,
    output: Annotated[Path, Option("-o", "--output", metavar="FILE", help=".png, .svg or .pdf")] = Path(
        "kernel.png"
    ),
    target: AnyTarget = None,
    drop: Drop = None,
    missing: Missing = None,
    encoding: Encoding = None,
    force: Force = False,
) -> None:
    """Draw a kernel's shape, its Gram matrix and its spectrum.

    \b
    kdsl plot "periodic(2) * rbf(0.1)" -o periodic.png
    """
    from kdsl.cli.portrait import run

    run(
        kernel,
        DataOptions(data, target, drop, missing=missing, encoding=encoding) if data else None,
        output,
        force,
    )


@app.command()
def kernels(as_json: Json = False) -> None:
    """List the named kernels, with their formulas, ranges and sources.

    \b
    kdsl kernels | less
    """
    from kdsl.cli.kernels import catalogue

    catalogue(as_json)


def main(words: list[str]) -> None:
    # A space keeps a kernel such as `-dot(x, z)` from being read as options.
    arguments = [" " * bool(re.match(r"-(?![-oC]).*[(\[*+]", word)) + word for word in words]
    escape_what_streams_cannot_encode()
    try:
        with tell_warnings(), announce_compiling():
            app(arguments, prog_name="kdsl")
    except KdslError as error:
        tell(f"error: {error}")
        sys.exit(BAD_INPUT)
    except MemoryError:
        tell("error: the machine has run out of memory; use fewer rows or columns")
        sys.exit(BAD_INPUT)
    except OSError as error:
        tell(f"error: {error}")
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Or the flush at exit fails again.
        sys.exit(BAD_INPUT)


def run_process() -> None:
    """`main` as a whole process, which after Ctrl-C ends without waiting for evaluations still under way."""
    gc.set_threshold(RARE_COLLECTIONS)
    atexit.register(gc.freeze)
    try:
        main(sys.argv[1:])
    except SystemExit as stop:
        if stop.code == INTERRUPTED:
            sys.stdout.flush()
            os._exit(INTERRUPTED)
        raise
