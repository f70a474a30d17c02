"""Users' words in a picture, in any script."""

from matplotlib.font_manager import FontProperties, findfont, fontManager, get_font
from matplotlib.text import Text

from kdsl.cli.console import escaped, inert


def make_legible(text: Text) -> None:
    """What its font lacks is taken from other installed ones, or else written as a code point."""
    words, families = inert(text.get_text(), is_cell=True), list(text.get_fontfamily())
    lacking = _lacking(set(words), text.get_fontproperties())
    regular = {font.name for font in fontManager.ttflist if (font.weight, font.style) == (400, "normal")}
    for family in sorted(name for name in regular if "lastresort" not in name.lower().replace(" ", "")):
        if lacking and (rest := _lacking(lacking, FontProperties(family=[family]))) != lacking:
            lacking, families = rest, [*families, family]
    words = "".join(escaped(char) if char in lacking else char for char in words)
    text.set(text=words, fontfamily=families, parse_math=False)


def _lacking(characters: set[str], properties: FontProperties) -> set[str]:
    font = get_font(findfont(properties))
    return {char for char in characters if not font.get_char_index(ord(char))}
