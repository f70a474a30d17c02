"""Names and levels as text inside mathematics. A character that is not known to be safe is a code point."""

import re
import unicodedata
from zlib import crc32

from kdsl.language.notation import is_plain

MAX_NAME = 40
DOTS, CODE_POINT = r"\cdots ", r"{\langle}"

GREEK = dict(
    zip(
        "αβγδεζηθικλμνξπρστυφχψω",
        re.findall(
            r"\w+",
            "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau "
            "upsilon phi chi psi omega",
        ),
        strict=True,
    )
)
ESCAPES = {
    **{character: f"\\{character}" for character in "$%#_{} "},
    **{character: f"{{{character}}}" for character in "<>=+-*/()[].,:;!?|@'&"},
    **{letter: f"{{\\{name}}}" for letter, name in GREEK.items()},
    "\\": r"{\backslash}",
    "^": r"{\wedge}",
    "~": r"{\sim}",
}
DRAWN = re.compile("[0-9A-Za-zÀ-ÖØ-öø-žЁ-ЌЎ-яё-ќўџ]")  # by mathtext's fonts
ACCENTS = {
    "\u0300": "grave",
    "\u0301": "acute",
    "\u0302": "hat",
    "\u0303": "tilde",
    "\u0304": "bar",
    "\u0306": "breve",
    "\u0307": "dot",
    "\u0308": "ddot",
    "\u030c": "check",
}
IN_TEXT_FONT = "“”ßæÆœŒøØłŁçÇåÅşŞőŐűŰ"


def symbol(name: str) -> str:
    if (name := GREEK.get(name, name)) in GREEK.values():
        return f"{{\\{name}}}"
    return name if re.fullmatch("[A-Za-z]", name) else rf"\mathit{{{_letters(name)}}}"


def upright(text: str) -> str:
    return rf"\mathrm{{{_letters(text)}}}"


def prose(words: str) -> str:
    """For kdsl's own words, which need no escapes."""
    return r"\mathrm{" + words.replace(" ", "\\ ").replace(",", "{,}").replace(";", "{;}") + "}"


def quotation(text: str) -> str:
    return rf"\mathrm{{“{_letters(text)}”}}"


def column(name: str) -> str:
    """In quotes, if it could be taken for a position or for several columns."""
    return upright(name) if all(map(is_plain, name.split(" "))) else quotation(name)


def for_pdflatex(mathematics: str) -> str:
    """Without the characters that mathtext has and pdflatex lacks, unless it is given a package."""
    return re.sub(r"&|[^\x00-\x7f]", lambda match: _portable(match[0]), mathematics)


def _portable(character: str) -> str:
    parts = unicodedata.normalize("NFD", character)
    if parts[0].isascii() and (accent := ACCENTS.get(parts[1:])):
        return f"{{\\{accent}{{{parts[0]}}}}}"
    if character in IN_TEXT_FONT:
        return rf"\mbox{{{character}}}"
    return r"\&" if character == "&" else _code_point(character)


def _letters(text: str) -> str:
    """A long text ends in a checksum, which tells it from another with the same start."""
    shown = "".join(ESCAPES.get(c) or (c if DRAWN.match(c) else _code_point(c)) for c in text[:MAX_NAME])
    return shown + (f"{DOTS}{crc32(ascii(text).encode()):08x}" if text[MAX_NAME:] else "")


def _code_point(character: str) -> str:
    return rf"{CODE_POINT}{ord(character):04X}{{\rangle}}"
