"""The folder that `kdsl evolve` writes, which is one run's alone for as long as it runs."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import count, takewhile
from pathlib import Path

from kdsl.cli.summary import KERNEL_FILE
from kdsl.io.claims import Claimed, claimed
from kdsl.io.files import ensure_writable
from kdsl.language.errors import KdslError

KERNEL, MODEL, REPORT, CHECKPOINT = FILES = KERNEL_FILE, "model.kdsl", "report.html", "search.checkpoint"
DEFAULT_FOLDER = "kdsl-out"


@contextmanager
def claim_folder(folder: Path | None, resume: bool, force: bool) -> Iterator[Path]:
    """By default the first that is free, or with `resume` or `force` the last that is not."""
    with ExitStack() as stack:
        if folder or resume or force:
            folder = folder or [Path(DEFAULT_FOLDER), *takewhile(Path.exists, _default_folders())][-1]
            stack.enter_context(claimed(folder / MODEL))
        else:
            for folder in (folder for folder in _default_folders() if not folder.exists()):
                with suppress(Claimed):
                    stack.enter_context(claimed(folder / MODEL))
                    break
        assert folder
        _refuse_earlier_result(folder, resume, force)
        yield folder


def _default_folders() -> Iterator[Path]:
    return (Path(DEFAULT_FOLDER + f"-{number}" * (number > 1)) for number in count(1))


def _refuse_earlier_result(folder: Path, resume: bool, force: bool) -> None:
    for name in FILES:
        ensure_writable(folder / name)
    present = [name for name in FILES if (folder / name).exists()]
    if present and not force and not (resume and CHECKPOINT in present):
        onward = " --resume to go on with its search, or" if CHECKPOINT in present else ""
        raise KdslError(
            f"{folder / present[0]} exists; choose another -o, or pass{onward} --force to replace it"
        )
