"""Single calls and cold commands: python benchmarks/latency.py [calls] [commands]"""

import sys
from collections.abc import Iterator
from functools import partial
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

from sklearn.datasets import make_classification
from sklearn.svm import SVC
from timing import command, print_table, seconds

import kdsl

EXAMPLE = str(Path(__file__).resolve().parents[1] / "examples" / "breast_cancer.libsvm")
KERNEL = "rbf({0}) * poly(2, 0.1) + {0} * matern(1.5) on x[0:3]"


def calls() -> None:
    texts = (KERNEL.format(1 + number / 1e6) for number in count())

    def on_a_new_text(name: str) -> None:
        getattr(kdsl, name)(next(texts))

    rows = [
        [
            f"`{name}` of a new three-part kernel",
            f"{1e3 * seconds(partial(on_a_new_text, name), 0.5):.2f}",
            "",
        ]
        for name in ("parse", "check", "simplify")
    ]
    X, y = make_classification(1_000_000, 12, n_informative=8, random_state=0)
    ours, theirs = (
        kdsl.KernelSVC("rbf(0.02)").fit(X[:1000], y[:1000]),
        SVC(gamma=0.02).fit(X[:1000], y[:1000]),
    )
    for part in (X[:1], X):
        own, other = (
            seconds(partial(model.predict, part), runs=1 + (model is ours)) for model in (ours, theirs)
        )
        work = f"`predict` of {len(part):,} with {len(ours.support_)} support vectors"
        rows.append([work, f"{1e3 * own:.3g}", f"{other / own:.1f}"])
    print_table(["Call", "ms", "Against `SVC`"], rows)


def commands() -> None:
    def rows(folder: str) -> Iterator[list[str]]:
        importing = min(command(folder, "-c", "import sklearn.svm")[0] for _ in range(3))
        yield ["`import sklearn.svm`", "", f"{importing:.2f}", "1.00"]
        for words in [
            ["--help"],
            ["kernels"],
            ["check", KERNEL.format(0.5)],
            ["evolve", EXAMPLE, "--force"],
            ["predict", "kdsl-out/model.kdsl", EXAMPLE],
            ["fit", "rbf(0.03)", EXAMPLE, "--scale", "-o", "m", "--force"],
            ["score", "rbf(0.03)", EXAMPLE, "--scale"],
            ["gram", "rbf(0.03)", EXAMPLE, "-o", "k.npy", "--force"],
            ["plot", "rbf(0.5)", "--force"],
        ]:
            first, *later = (command(folder, "-m", "kdsl", *words)[0] for _ in range(3))
            yield [f"`kdsl {words[0]}`", f"{first:.2f}", f"{min(later):.2f}", f"{min(later) / importing:.2f}"]

    with TemporaryDirectory() as folder:
        print_table(["Command", "First run, s", "Later, s", "Against the import"], rows(folder))


if __name__ == "__main__":
    for part in sys.argv[1:] or ("calls", "commands"):
        {"calls": calls, "commands": commands}[part]()
