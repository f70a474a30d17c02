"""How numbers, names and operators are written, with no more brackets than it takes to read them back."""

import json
import re
from typing import NamedTuple

KEYWORDS = frozenset({"columns", "param", "let", "def", "on", "in"})
COMPARISON, SUM, PRODUCT, UNARY, MAPPED, POWER, ATOM = range(7)
LEVELS = {"+": SUM, "-": SUM, "*": PRODUCT, "/": PRODUCT, "on": MAPPED, "^": POWER}


class Text(NamedTuple):
    text: str
    level: int = ATOM
    ends_in_map: bool = False

    def at(self, level: int) -> "Text":
        return self if self.level >= level else Text(f"({self.text})")


def number_text(value: float) -> str:
    return re.sub(r"e\+?(-?)0*", r"e\1", repr(float(value)).removesuffix(".0"))


def is_plain(name: object) -> bool:
    return isinstance(name, str) and name not in KEYWORDS and bool(re.fullmatch(r"[^\W\d]\w*", name))


def quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=not text.isprintable())


def operation_text(symbol: str, args: list[Text]) -> Text:
    if len(args) == 1:
        operand = args[0].at(UNARY)
        return Text(f"-{operand.text}", UNARY, operand.ends_in_map)
    (left, right), level = args, LEVELS.get(symbol, COMPARISON)
    if level == POWER:
        signed = right.level == UNARY and not right.ends_in_map
        return Text(f"{left.at(ATOM).text}^{right.text if signed else right.at(POWER).text}", POWER)
    left = left.at(ATOM if symbol == "/" and left.ends_in_map else max(level, SUM))
    right = right.at(ATOM if level == MAPPED else level + 1)
    return Text(f"{left.text} {symbol} {right.text}", level, level == MAPPED or right.ends_in_map)
