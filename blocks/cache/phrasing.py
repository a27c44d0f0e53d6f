"""Rewrites English ways of asking one thing into one way. Nothing else changes the word order."""

import re
from collections.abc import Callable

from crux.blocks.cache.english import NUMBERS

_BE = "(?:is|are|would be)"
_ANYONE = "(?:i|we|one|someone|a person)"
_MODAL = "(?:do|does|can|could|should|would|shall|might)"
_SOME = "(?:(?:some of the|some|the|a|an|any) )?"
_GOOD = "(?:(?:best|good|great|effective|most effective|possible|proper|right|usual) )?"
_WAYS = "(?:ways?|methods?|steps|procedures?|process|techniques?|tips)"
_ASKS = "(?:what|which|who|when|where|why|how)"
_VIEWS = "(?:opinions?|views?|thoughts|take)"
_STATES = "(?:feel|think|like|work|look|sound|seem|live|see|do|rate|view|compare|differ)"
_CONDUCT = "(?:store|handle|process|protect|collect|use|share|charge|ship|deliver|verify|decide)"
_BEST = r"(?:best|most \w+|\w{3,}est)"
_DIFFERENCE = "what is difference between "
# What a thing has. Flu symptoms are the symptoms of flu, but a wine glass is no glass of wine.
_ASPECTS = "(?:symptom|price|population|history|advantage|benefit|cause|size|feature|ingredient)s?"
# A few words that name one thing.
_NAME = r"(?:(?!(?:and|or|vs|than|not|to|from|in|on|for|with|of|is|are|'s|[,.?]) )\S+ ){1,4}"


def _either_order(match: re.Match[str]) -> str:
    before, first, joint, second = match.groups()
    # The difference between 3 and 5 has a sign.
    if re.search(r"\d", first + second) or NUMBERS.keys() & (first + second).split():
        return match[0]
    first, second = sorted([first, second], key=lambda name: re.sub("^(an?|the) ", "", name))
    return f"{before}{first}{joint}{second}"


def _impersonal(match: re.Match[str]) -> str:
    own = {"you": "i", "your": "my", "yourself": "myself"}
    return "how to " + " ".join(own.get(word, word) for word in match[1].split(" "))


# Applied in order, to a line of lower-case words that each end in a space.
_RULES: list[tuple[str, str | Callable[[re.Match[str]], str]]] = [
    # Courtesies
    (r"^(?:(?:hi|hello|hey) [,.] |please |kindly )+(?=\S+ \S)", ""),
    (r"(?<=\S )[,.?] (?:please|thanks|thank you) $", ""),
    (r"^(?:can|could|would) you (?:please )?(?=(?:tell|explain|show|give|list|describe) )", ""),
    (rf"^(?:tell me|show me|do you know|i (?:want|would like) to know|explain) (?={_ASKS} )", ""),
    (r"^tell me the ", "what is the "),
    (r"^(?:in your opinion|according to you) (?:, )?|(?:, )?in your opinion $", ""),
    # The order of parts, where their roles stay
    (rf"^((?:in|on|for|with|if|using) [^,.?]+), ({_ASKS} [^,.?]+)$", r"\2\1"),
    (rf"(?<!how )to ({_NAME})from ({_NAME})$", r"from \2to \1"),
    (r"^which (?:ones? (?=is |are ))?", "what "),
    (rf"^(what|who) (is|are|was) ({_NAME})'s ({_NAME})$", r"\1 \2 \4of \3"),
    (rf"^what (is|are) (?:the )?({_ASPECTS}) of (\w+) $", r"what \1 \3 \2 "),
    (rf"^what ({_NAME})(is|are) (?:the )?({_BEST}) (?=(?:for|to|in) |$)", r"what \2 \3 \1"),
    (rf"^how (?:do|does|is|are) ({_NAME}and {_NAME})differ(?:ent)? $", r"difference between \1"),
    (rf"^how (?:is|are) ({_NAME})different from ({_NAME})$", r"difference between \1and \2"),
    (r"^(?:what (?:is|are) )?(?:the )?(?:main |key )?differences? between ", _DIFFERENCE),
    (rf"((?:differences?|similarit\w+) between )({_NAME})(and )({_NAME})$", _either_order),
    (rf"(differences? between {_NAME})(\w+ )(and {_NAME})\2$", r"\1\3\2"),
    (rf"^({_ASKS} .*, )({_NAME})(or )({_NAME})$", _either_order),
    # Ways to ask how
    (rf"^what {_BE} {_SOME}{_GOOD}{_WAYS} (?:to|(?:that )?i can) ", "how to "),
    (rf"^what {_BE} {_SOME}{_GOOD}{_WAYS} (?:of|for) (?=\w+ing )", "how to "),
    (rf"^(?:is|are) there {_SOME}ways? (?:to|i can|i could) ", "how to "),
    (rf"^what {_MODAL} {_ANYONE} do (?:in order )?to ", "how to "),
    (rf"^how (?:{_MODAL} {_ANYONE}|{_ANYONE} {_MODAL}) (?!{_STATES} $)(?:go about )?", "how to "),
    (r"^where (?:do|can|could) (?:i|we|one|you) (?=find |buy |purchase |get )", "where to "),
    # "How do you boil an egg?" asks how anyone does. "How do you know my name?" asks the hearer.
    (
        rf"^how {_MODAL} you (?!.*\b(?:i|me|my|we|us|our)\b|{_STATES} |{_CONDUCT} )(\S+ \S.*)",
        _impersonal,
    ),
    (r"^how to (?:tell|find out) (?=if |whether )", "how to know "),
    (r"^how to become ", "how to be "),
    # Ways to ask anything else
    (r"^(?:how come|why is it that|what is the reason (?:why|that)) ", "why "),
    (r"^what is it that ", "what "),
    (rf"^({_ASKS}) exactly ", r"\1 "),
    (r"^(what is the weather) like ", r"\1 "),
    (
        rf"^what (?:{_BE} your {_VIEWS} (?:on|about|of)|do you think of) ",
        "what do you think about ",
    ),
    (r"^(?:(?:how|what) does it feel(?: like)?|how is it like) ", "what is it like "),
    (r"^(?:what is the definition of|what is meant by|define) ", "what is "),
    (r"^what does (.+ )mean $", r"what is the meaning of \1"),
    (r"^(what|who) (is|are|was|were) (?:some of |some |a few of )", r"\1 \2 "),
    (r"^(what|who) are (?:the )?(?:good|top|great|greatest) ", r"\1 are best "),
    (r"^(?:is|are) there any ", "is there "),
    (r"^(do \w+ have) any ", r"\1 "),
    # Ways to say one thing
    (r"(?:different|various) (?=(?:types|kinds|ways) )", ""),
    (r"(start|begin|learn|it like) (?=\w{2,}ing )", r"\1 to "),
    (r"for (?=\w{2,}ing \w)", "to "),
    (r"in order to |(?<=learn )how to ", "to "),
    (rf"({_BEST} (?:\S+ ){{1,3}}you )(?:have )?(?:ever )?(?=\w+ $)", r"\1"),
    (r"(?:main|primary|key) (?=(?:reason|cause|purpose|advantage|benefit|difference)s? )", ""),
    (r"(?:make|earn) money ", "earn money "),
    (r"my own ", "my "),
    (r"(\w{3,}(?:ish|ese)) people ", r"\1 "),
    (r"(?<=\S )(?:out there|in existence|that exists?) $", ""),
    (r"^(has|have|do|does|did|will|can) (anyone|anybody|you|there) ever ", r"\1 \2 "),
    (r"no one ", "nobody "),
    (r"capital city ", "capital "),
    (r"made (?:up|out) of ", "made of "),
    (r"(\w+(?:ish|ese|an|ch|ic)) language $", r"\1 "),
    (rf"({_BEST} (?:\S+ ){{1,3}})(?:in the world|on earth) $", r"\1"),
    (r"(?<=\S )in general $", ""),
    (rf"(?:[,.?] )?and (?={_ASKS} )", "? "),
    (r"^(what is|who is) the (\w+ )$", r"\1 the-\2"),  # "What is time?" is another question
    (r"(?<!\bi )am (?!i )", "a.m. "),
    (r"a (few|little) ", r"a-\1 "),  # "few" is its opposite
]
_COMPILED = [(re.compile(rf"(?<![^ ])(?:{pattern})"), change) for pattern, change in _RULES]


def rephrased(words: list[str]) -> list[str]:
    line = " ".join(words) + " "
    for pattern, change in _COMPILED:
        line = pattern.sub(change, line)
    return line.split(" ")[:-1] or words
