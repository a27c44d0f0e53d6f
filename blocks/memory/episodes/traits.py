"""What can be told of a turn from its text alone. It is stored with the turn, as bits."""

import re

ASKS = 1
ENDS_ASKING = 2
SPECIFIC = 4  # it has a name, a number or a quotation
DATED = 8  # it says when something was

_TIME_WORDS = """
    yesterday today tonight tomorrow ago last next recently since week weeks weekend month months
    year years monday tuesday wednesday thursday friday saturday sunday january february march
    april june july august september october november december
"""
_DATED = frozenset(_TIME_WORDS.split())
_WORD = re.compile(r"[a-z]+")
_DATE = re.compile(
    r"\b(?:(?:19|20)\d\d|\d\d?[:/]\d\d?|\d\d?(?:st|nd|rd|th| ?[ap]m)|(?:in|of) May)\b"
)
_SPECIFIC = re.compile(r'[\d"“]|[a-z] [A-Z][a-z]')  # not after a comma, as in "Thanks, Kim"
_READ = 2000  # characters


def traits_of(content: str) -> int:
    start = content[:_READ]
    return (
        ASKS * ("?" in content or "？" in content)
        + ENDS_ASKING * content.rstrip().endswith(("?", "？"))
        + SPECIFIC * bool(_SPECIFIC.search(start))
        + DATED * bool(_DATED.intersection(_WORD.findall(start.lower())) or _DATE.search(start))
    )
