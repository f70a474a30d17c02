"""What `check` found, for people and as a plain record."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from kdsl.analysis.empirical import Empirical
from kdsl.analysis.latex import latex
from kdsl.analysis.refutation import Counterexample
from kdsl.language.program import Program
from kdsl.language.syntax import Param

VERDICTS = {True: "proved", False: "refuted", None: "unknown"}


@dataclass(frozen=True, repr=False)
class Report:
    """`symmetric` and `psd` are True (proved, given `conditions`), False (refuted) or None (unknown)."""

    program: Program
    columns: str
    symmetric: bool | None
    symmetric_reason: str
    psd: bool | None
    psd_reason: str
    conditions: tuple[str, ...] = ()
    derivation: tuple[str, ...] = ()
    counterexample: Counterexample | None = None
    empirical: Empirical | None = None

    @property
    def params(self) -> dict[str, Param]:
        return self.program.params

    @cached_property
    def simplified(self) -> Program:
        from kdsl.analysis.simplify import simplify

        return simplify(self.program)

    @cached_property
    def latex(self) -> str:
        return latex(self.program)

    def __str__(self) -> str:
        found, params = self.counterexample, self.params.values()
        points = found.rows() if found and found.eigenvalue else []
        sections = {
            "Kernel": self.program.formula.splitlines(),
            "Type": [f"a scalar, from two rows of {self.columns}"],
            "Params": [str(param).removeprefix("param ") for param in params if not param.columns],
            "Simplified": self.simplified.formula.splitlines() if self.simplified != self.program else [],
            "Symmetric": [f"{VERDICTS[self.symmetric]}: {self.symmetric_reason}"],
            "PSD": [f"{VERDICTS[self.psd]}: {self.psd_reason}"],
            "Conditions": list(self.conditions),
            "Proof": list(self.derivation),
            "Rows": points,
            "Data": [str(self.empirical)] if self.empirical else [],
            "LaTeX": [self.latex],
        }
        return "\n".join(
            f"{'' if at else title:<12}{line}"
            for title, lines in sections.items()
            for at, line in enumerate(lines)
        )

    __repr__ = __str__

    def to_record(self) -> dict[str, Any]:
        record = {
            name: getattr(self, name) for name in ("symmetric", "symmetric_reason", "psd", "psd_reason")
        }
        found = self.counterexample
        return {
            "kernel": str(self.program),
            "simplified": str(self.simplified),
            "latex": self.latex,
            "columns": self.columns,
            "params": {
                name: {"value": param.value, "range": param.bounds and list(param.bounds)}
                for name, param in self.params.items()
            },
            **record,
            "conditions": list(self.conditions),
            "derivation": list(self.derivation),
            "counterexample": found
            and {
                "eigenvalue": found.eigenvalue,
                "gap": found.gap,
                "params": dict(found.params),
                "points": [
                    [value if value == value else None for value in row] for row in found.points.tolist()
                ],
                "rows": found.rows(),
                "gram": found.gram.tolist(),
                "names": found.names and list(found.names),
            },
            "empirical": self.empirical and self.empirical._asdict(),
        }
