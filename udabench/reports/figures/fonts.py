"""Names in scripts that matplotlib's own font lacks, such as Chinese."""

from functools import cache

from matplotlib import font_manager
from matplotlib.figure import Figure
from matplotlib.text import Text

from udabench.console import warn_once

_OWN_FONT = "DejaVu Sans"


def made_legible(figure: Figure) -> Figure:
    """Each text gets installed fonts that have its letters."""
    for text in figure.findobj(Text):
        missing = {letter for letter in text.get_text() if not (letter.isascii() or _has(_OWN_FONT, letter))}
        if families := sorted({family for letter in missing if (family := _family_with(letter))}):
            text.set_fontfamily([_OWN_FONT, *families])
    return figure


def spelt_if_needed(text: str) -> str:
    """Escapes at least tell names apart, where empty boxes would not."""
    letters = [c if c.isascii() or _has(_OWN_FONT, c) or _family_with(c) else ascii(c)[1:-1] for c in text]
    if "".join(letters) != text:
        warn_once("No installed font has some of these names' letters. Install one, such as Noto Sans.")
    return "".join(letters)


@cache
def _family_with(letter: str) -> str | None:
    return next((family for family in _families() if _has(family, letter)), None)


@cache
def _families() -> list[str]:
    """Sans-serif ones first. matplotlib's last resort draws a box for every letter."""
    names = {font.name for font in font_manager.fontManager.ttflist if font.weight in (400, "normal")}
    return sorted((name for name in names if "Last Resort" not in name), key=lambda n: ("Sans" not in n, n))


def _has(family: str, letter: str) -> bool:
    file = font_manager.findfont(font_manager.FontProperties(family=[family]))
    return bool(font_manager.get_font(file).get_char_index(ord(letter)))
