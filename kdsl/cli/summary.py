"""What `kdsl evolve` found, as text, as JSON and as a kernel file."""

from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any

from kdsl.cli.console import shortened, table
from kdsl.io.dataset import Data
from kdsl.language.notation import number_text
from kdsl.language.program import Program
from kdsl.language.syntax import Expression, Name, Number, vector
from kdsl.model.metrics import METRICS, Metric
from kdsl.scoring.assessment import Assessment
from kdsl.scoring.rivals import CHANCE, RBF
from kdsl.search.estimators import EvolvedKernelModel
from kdsl.table.spelling import shown

KERNEL_FILE = "best.kernel"
SHOWN_COLUMNS = 10
SHOWN_WEIGHTS = 12
LONG_LINE = 400
SCORE_KEYS = (
    "scored_on",
    "split",
    "score",
    "score_error",
    "scores",
    "rbf_score",
    "standard_error",
    "chance_score",
    "verdict",
    "rivals",
)


def with_numbers(program: Program) -> str:
    """The formula on one line, with its `param`s' values in their places."""
    params = {name: param.value for name, param in program.params.items() if not param.columns}

    def filled(node: Expression) -> Expression:
        value = params.get(node.name) if isinstance(node, Name) else None
        return node if value is None else vector(value) if isinstance(value, tuple) else Number(value)

    return shortened(str(program.body.rewritten(filled)), LONG_LINE)


@dataclass
class Summary:
    """Filled in as the command goes, since Ctrl-C can end it at any point."""

    model: EvolvedKernelModel
    data: Data
    folder: Path
    assessment: Assessment | None = None
    importances: dict[str, float] = field(default_factory=dict)
    files: list[Path] = field(default_factory=list)
    interrupted: bool = False
    seconds: float = 0.0

    @property
    def metric(self) -> Metric:
        return METRICS[self.model.metric_]

    @property
    def machine(self) -> str:
        """Such as `SVC with C = 4`."""
        model, C = self.model, number_text(self.model.C_)
        if not model.is_regression:
            return f"SVC with C = {C}"
        return (
            f"kernel ridge with C = {C}"
            if model.epsilon_ is None
            else f"SVR with C = {C}, epsilon = {number_text(model.epsilon_)}"
        )

    def remarks(self) -> list[str]:
        rows = f"{self.model.n_rows_:,} of the {len(self.data.table):,} rows"
        return (
            self.model.remarks()
            + [f"Interrupted: this is the best so far, trained on {rows}."] * self.interrupted
        )

    def scores(self) -> dict[str, list[str]]:
        if not (found := self.assessment):
            return {}
        lines = [*table(found.table()).splitlines(), *found.sentences()]
        return {f"Score on {found.plan.title}": lines, "Split": list(found.plan.reasons)}

    def members(self) -> list[tuple[dict[str, float], Any]]:
        classes = self.data.schema.spell(self.model.classes_.tolist()) if self.model.members_ else []
        return [
            (dict(zip(classes, item.confidences, strict=True)), item.kernel) for item in self.model.members_
        ]

    def weights(self) -> dict[str, list[str]]:
        """Each table of weights, largest first and cut to a screen."""
        program, sections = self.model.kernel_.program, {}
        count = SHOWN_WEIGHTS // len(program.weights or [0])
        for param in program.weights:
            pairs = sorted(
                zip(param.elements.values(), param.columns, strict=True), key=lambda pair: -pair[0]
            )
            rows = [[shown(str(column))[1:-1], number_text(value)] for value, column in pairs[:count]]
            more = [f"and {len(pairs) - count} more, in {KERNEL_FILE}"] * (len(pairs) > count)
            unused = self.model.n_features_in_ - len(pairs)
            rest = f" (0 for {unused} other{'s' * (unused > 1)})" * bool(unused)
            sections[f"`{param.name}`, by column{rest}"] = [*table(rows).splitlines(), *more]
        return sections

    def kernel_file(self) -> str:
        lines = [
            f"Found by kdsl evolve, method {self.model.method}, seed {self.model.seed_}: {self.machine}.",
            *self.remarks(),
        ]
        return "".join(f"# {' '.join(line.split())}\n" for line in lines) + f"{self.model.kernel_}\n"

    def text(self, brief: bool) -> str:
        """With `brief`, long lines of a start kernel are cut short."""
        model, (*declarations, body) = self.model, self.model.kernel_.formula.split("\n")
        if brief and max(map(len, declarations), default=0) > LONG_LINE:
            declarations = [f"# shortened; the whole is in {self.files[0]}", *map(shortened, declarations)]
        front = [[str(size), f"{loss:.4g}", with_numbers(kernel)] for size, loss, kernel in model.front_]
        members = [
            [
                ", ".join(f"{name}: {value:.2f}" for name, value in confidences.items()),
                str(kernel.program.body),
            ]
            for confidences, kernel in self.members()
        ]
        columns = [
            f"{shown(name)} {share:.0%}" for name, share in islice(self.importances.items(), SHOWN_COLUMNS)
        ]
        discarded = f" ({model.n_discarded_:,} more discarded)" * bool(model.n_discarded_)
        sections = {
            f"Kernel, for {self.machine}": [*declarations, body],
            **self.weights(),
            "In words": list(model.outcome_.sentences),
            "Columns that matter": [", ".join(columns)] * bool(columns),
            f"Start kernels, with their {model.outcome_.loss_name}": [
                line
                for formula, loss, fate in model.outcome_.starts
                for line in (
                    shortened(" ".join(formula.split())),
                    f"  {f'{loss:.4g}: it' if loss is not None else 'It'} {fate}.",
                )
            ],
            "Members, with their confidence in each class": table(members).splitlines(),
            f"Front of size against {model.outcome_.loss_name}": table(front).splitlines() * (len(front) > 1),
            **self.scores(),
            "Notes": self.remarks() + ["Run the same command with --resume to go on."] * self.interrupted,
        }
        blocks = ["\n  ".join([title, *lines]) for title, lines in sections.items() if lines]
        closing = (
            f"{model.n_evaluations_:,} evaluations{discarded} in {self.seconds:.1f} s, seed {model.seed_}."
        )
        return "\n\n".join([*blocks, f"{closing}\nWrote {', '.join(map(str, self.files))}"])

    def record(self) -> dict[str, Any]:
        model = self.model
        return {
            "kernel": str(model.kernel_),
            "formula": model.kernel_.formula,
            "C": model.C_,
            "epsilon": getattr(model, "epsilon_", None),
            "model": self.machine.partition(" with")[0],
            "loss": model.model_.training.loss or None,
            "target_power": model.model_.warp.power if model.is_regression else None,
            "method": model.method,
            "task": self.data.task,
            "seed": model.seed_,
            "evaluations": model.n_evaluations_,
            "resumed_evaluations": model.n_resumed_,
            "discarded": model.n_discarded_,
            "metric": self.metric.name,
            **(_score_record(self.assessment) if self.assessment else dict.fromkeys(SCORE_KEYS)),
            "sentences": model.outcome_.sentences,
            "importances": self.importances,
            "front": [
                {"size": size, "loss": loss, "kernel": str(kernel)} for size, loss, kernel in model.front_
            ],
            "starts": [start._asdict() for start in model.outcome_.starts],
            "members": [
                {"kernel": str(kernel), "confidences": confidences} for confidences, kernel in self.members()
            ],
            "remarks": self.remarks(),
            "interrupted": self.interrupted,
            "seconds": round(self.seconds, 2),
            "files": [str(path) for path in self.files],
        }


def _score_record(found: Assessment) -> dict[str, Any]:
    name, rbf = found.metric.name, found.rivals[RBF]
    rivals = {
        title: {
            "scores": r.scores,
            "lead": r.lead.value,
            "lead_error": r.lead.error,
            "standing": r.standing,
            "had_only": r.shortfall or None,
        }
        for title, r in found.rivals.items()
    }
    scores = {metric: estimate.value for metric, estimate in found.scores.items()}
    values = (
        found.plan.title, " ".join(found.plan.reasons), *found.score, scores,
        rbf.scores[name], rbf.lead.error, found.rivals[CHANCE].scores[name], found.verdict, rivals,
    )  # fmt: skip
    return dict(zip(SCORE_KEYS, values, strict=True))
