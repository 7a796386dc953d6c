"""Names in scripts that matplotlib's own font lacks, such as Chinese."""

from functools import cache

from matplotlib import font_manager, rcParams
from matplotlib.figure import Figure
from matplotlib.text import Text

from udabench.console import warn_once

_OWN_FONT = "DejaVu Sans"


def made_legible(figure: Figure) -> Figure:
    """Each text gets installed fonts that have its letters."""
    for text in figure.findobj(Text):
        if others := set(map(_family_with, text.get_text())) - {_OWN_FONT, ""}:
            text.set_fontfamily([_OWN_FONT, *sorted(others)])
    return figure


def spelt_if_needed(text: str) -> str:
    """Escapes at least tell names apart, where empty boxes would not. A browser brings its own fonts."""
    if rcParams["svg.fonttype"] == "none" or all(map(_family_with, text)):
        return text
    warn_once("No installed font has all the letters of these names. Install one, such as Noto Sans.")
    return "".join(letter if _family_with(letter) else ascii(letter)[1:-1] for letter in text)


@cache
def _family_with(letter: str) -> str:
    """Empty if there is none. matplotlib's last resort does not count, as it draws only boxes."""
    if letter.isascii():
        return _OWN_FONT
    plain = (
        font for font in font_manager.fontManager.ttflist if (font.weight, font.style) == (400, "normal")
    )
    for font in sorted(plain, key=lambda font: (font.name != _OWN_FONT, "Sans" not in font.name, font.name)):
        if "Last Resort" not in font.name and font_manager.get_font(font.fname).get_char_index(ord(letter)):
            return font.name
    return ""
