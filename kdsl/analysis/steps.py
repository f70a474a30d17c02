"""A proof: claims about terms, each following by one rule from earlier ones."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from kdsl.analysis.canonical import canonical, scaled
from kdsl.analysis.rendering import Renderer
from kdsl.language.quoting import quote
from kdsl.language.syntax import Expression, Name, operation
from kdsl.language.terms import Term

SHOWN_STEPS = 40
SHOWN_PREMISES = 8
# A longer term gets a name, and one longer than the limit is cut short.
NAMED_CHARACTERS, MAX_CHARACTERS, MAX_NODES = 30, 140, 20_000


@dataclass(frozen=True, eq=False)
class Step:
    term: Term
    claim: Literal["PSD", "CND"]
    rule: str
    premises: tuple[Step, ...] = ()


def derivation(conclusion: Step) -> list[str]:
    """Numbered lines. Of a long proof, the start and the end."""
    numbers: dict[tuple[Term, str], int] = {}
    steps, waiting = [], [conclusion]
    seen: set[Step] = set()
    while waiting:
        if pending := [step for step in waiting[-1].premises if step not in seen]:
            waiting += reversed(pending)
            continue
        seen.add(step := waiting.pop())
        if (step.term, step.claim) not in numbers:
            steps.append(step)
            numbers[step.term, step.claim] = len(steps)
    lines, names, half = [], dict[Term, Expression](), SHOWN_STEPS // 2
    for number, step in enumerate(steps, 1):
        if half < number <= len(steps) - half:
            lines += ["..."] * (number == half + 1)
            continue
        used = [str(at) for at in sorted({numbers[item.term, item.claim] for item in step.premises})]
        used = used if len(used) <= SHOWN_PREMISES else [*used[:2], "...", used[-1]]
        text = _text(form := canonical(step.term), names)
        if len(text) > NAMED_CHARACTERS and number < len(steps):
            name = Name(f"{'K' if step.claim == 'PSD' else 'D'}{number}")
            names |= {scaled(-1, form): operation("-", name), form: name}
            text = f"{name} = {text}"
        lines.append(
            f"{number}. {text} is {step.claim}: {step.rule}" + f" (from {', '.join(used)})" * bool(used)
        )
    return lines


def _text(form: Term, names: dict[Term, Expression]) -> str:
    try:
        node = Renderer(names)(form)
    except (ArithmeticError, RecursionError):
        return quote(form)
    text = str(node) if node.size <= MAX_NODES else quote(form)
    return text if len(text) <= MAX_CHARACTERS else text[:MAX_CHARACTERS] + "..."
