"""Cuts a prompt of any language into words, which rules may change, and literals, which stay."""

import re
import unicodedata

LITERAL = "\0"  # starts a literal; a prompt that holds one is never read

# Quotations and code stand whole. So does all after a colon or the first line, since that is the
# material that the prompt is about.
_PIECE = re.compile(
    r"""(?P<whole>(?::\s|\n).*|`+[^`]*`+|"+[^"]*"+|'[^']*'(?!\w)|«[^»]*»)|\S+?(?=:\s|\s|$)""",
    re.DOTALL,
)
_CHOICE = re.compile(r"(?i)^((?:what|which|who) [\w ]+):(?= [\w ]+ or [\w ]+\?$)")  # is no material
_QUOTES = str.maketrans("‘’“”", "''\"\"")
_WORD = re.compile(r"[^\W\d_]+(?:'[^\W\d_]+)?")
_HYPHENATED = re.compile(r"[A-Za-z][a-z]+(?:-[a-z]{2,})+")
_ENDED = re.compile(r"(.*?[^?.!,。？！])((?<!\d)[?.!。？！]+|[?.,。？]?)")  # but "5!" is 120


def tokens(prompt: str) -> list[str]:
    """Words as they are written, literals, and the marks ",", "." and "?". None holds a space."""
    found: list[str] = []
    # Not NFKC, which would make x² of x2.
    text = unicodedata.normalize("NFC", prompt).translate(_QUOTES).strip()
    for piece in _PIECE.finditer(_CHOICE.sub(r"\1,", text)):
        if whole := piece["whole"]:
            found.append(_literal(whole))
        elif ended := _ENDED.fullmatch(piece[0]):
            found += _words(ended[1]) + _mark(ended[2])
        elif piece[0] == "?" or (found and piece.string[piece.start() - 1] in "\"'`»"):
            found += _mark(piece[0])
        else:
            found.append(_literal(piece[0]))
    return found


def _words(text: str) -> list[str]:
    if _HYPHENATED.fullmatch(text):
        return text.split("-")
    return [text if _WORD.fullmatch(text) else _literal(text)]


def _mark(text: str) -> list[str]:
    if "?" in text or "？" in text:
        return ["?"]
    return ["," if text == "," else "."] if text else []


def _literal(text: str) -> str:
    return LITERAL + text.replace(" ", LITERAL)
