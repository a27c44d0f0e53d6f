"""Rewrites English ways of asking one thing into one way."""

import re
from collections.abc import Callable

from crux.blocks.cache.english import MEASURES, NUMBERS
from crux.blocks.cache.tokens import LITERAL

_BE = "(?:is|are|would be)"
_ANYONE = r"(?:i|we|one|(?:someone|a person)(?!.* (?:i|me|my|we|us|our) ))"
_MODAL = "(?:do|does|can|could|should|would|shall|might)"
_SOME = "(?:(?:some of the|some|the|a|an|any) )?"
_GOOD = "(?:(?:best|good|great|effective|most effective|possible|proper|right) )?"
_WAYS = "(?:ways?|methods?|steps|procedures?|process|techniques?|tips)"
_ASKS = "(?:what|which|who|when|where|why|how)"
_VIEWS = "(?:opinions?|views?|thoughts|take)"
_STATES = "(?:feel|think|like|work|look|sound|seem|live|see|do|rate|view|compare|differ)"
_CONDUCT = "(?:store|handle|process|protect|collect|use|share|charge|ship|deliver|verify|decide)"
# What a thing has. Flu symptoms are the symptoms of flu, but a wine glass is no glass of wine.
_ASPECTS = "(?:symptom|price|population|history|advantage|benefit|cause|size|feature|ingredient)s?"
_MANNER = "(?:permanently|naturally|quickly|easily|effectively|efficiently|properly|safely)"
_BEST = r"(?:best|most \w+|\w{3,}est)"
_DIFFERENCE = "what is difference between "
# A few words that name one thing.
_NAME = r"(?:(?!(?:and|or|vs|than|not|to|from|in|on|for|with|of|is|are|'s|[,.?]) )\S+ ){1,4}"


def _either_order(match: re.Match[str]) -> str:
    before, first, joint, second = match.groups()
    # The difference between 3 and 5 has a sign.
    if re.search(r"\d", first + second) or {*NUMBERS, *MEASURES} & {*(first + second).split()}:
        return match[0]
    first, second = sorted([first, second], key=lambda name: re.sub("^(an?|the) ", "", name))
    return f"{before}{first}{joint}{second}"


# Applied in order, to a line of lower-case words that each end in a space.
_RULES: list[tuple[str, str | Callable[[re.Match[str]], str]]] = [
    # Courtesies
    (r"^(?:(?:hi|hello|hey|quick question) [,.] |please |kindly )+(?=\S+ \S)", ""),
    (r"(?<=\S )[,.?] (?:please|thanks|thank you) $", ""),
    (rf"^({_ASKS} (?:\S+ ){{2,}}(?:my|the) \w+ )please $", r"\1"),
    (r"^(?:can|could) you (?:please |(?=find |\w+ (?:an?|the|me|my) ))", ""),
    (r"^(?:can|could|would) you (?:please )?(?=(?:tell|explain|show|give|list|describe) )", ""),
    (rf"^(?:tell me|show me|do you know|i (?:want|would like) to know|explain) (?={_ASKS} )", ""),
    (
        r"^(?:tell me|do you know|(?:i want|i would like|i'd like) to know) the (?=\w+ of )",
        "what is the ",
    ),
    (r"^tell me the ", "what is the "),
    (r"^(?:find me|search for) (?=\w+s from )", "find "),
    (r"^(?:in your opinion|according to you) (?:, )?|(?:, )?in your opinion $", ""),
    (rf"^({_ASKS} (?:\S+ )?)do you think (?=is |are |will |would )", r"\1"),
    (rf"^do you think (?:that )?({_NAME})(is|are|will|should|can) ", r"\2 \1"),
    # The order of parts, where their roles stay
    (rf"^((?:in|on|for|with|if|using) [^,.?]+), ({_ASKS} [^,.?]+)$", r"\2\1"),
    (rf"(?<!how )to ({_NAME})from ({_NAME})$", r"from \2to \1"),
    (rf"(today|tonight|tomorrow) (in {_NAME})$", r"\2\1 "),
    (r"^which (?:ones? (?=is |are ))?", "what "),
    (rf"^(what|who) (is|are|was) ({_NAME})'s ({_NAME})$", r"\1 \2 \4of \3"),
    (rf"^what (is|are) (?:the )?({_ASPECTS}) of (\w+) $", r"what \1 \3 \2 "),
    (rf"^what ({_NAME})(is|are) (?:the )?({_BEST}) (?=(?:for|to|in) |$)", r"what \2 \3 \1"),
    (rf"^how (?:do|does|is|are) ({_NAME}and {_NAME})differ(?:ent)? $", rf"{_DIFFERENCE}\1"),
    (
        rf"^how (?:do|does|is|are) ({_NAME})differ(?:ent)? from ({_NAME})$",
        rf"{_DIFFERENCE}\1and \2",
    ),
    (r"^(?:what (?:is|are) )?(?:the )?(?:main |key )?differen(?:ces?|t) between ", _DIFFERENCE),
    # "Between red wine and white wine" is "between red and white wine".
    (rf"(between {_NAME})((?:\w+ )+)(and {_NAME})\2$", r"\1\3\2"),
    (rf"((?:is difference|similarit\w+) between )({_NAME})(and )({_NAME})$", _either_order),
    (rf"^({_ASKS} .*, )({_NAME})(or )({_NAME})$", _either_order),
    # Ways to ask how
    (rf"^what {_BE} {_SOME}{_GOOD}{_WAYS} (?:to|(?:that )?{_ANYONE} can) ", "how to "),
    (rf"^what {_BE} {_SOME}{_GOOD}{_WAYS} (?:of|for|on) (?=\w+ing )", "how to "),
    (rf"^(?:is|are) there {_SOME}ways? (?:to|i can|i could) ", "how to "),
    (rf"^what {_MODAL} {_ANYONE} (?:need to |have to )?do (?:in order )?to ", "how to "),
    (rf"^how (?:{_MODAL} {_ANYONE}|{_ANYONE} {_MODAL}) (?!{_STATES} $)(?:go about )?", "how to "),
    (r"^where (?:do|can|could) (?:i|we|one) (?=find |buy |purchase |get )", "where to "),
    # "How do you boil an egg?" asks how anyone does. "How do you encrypt data?" may ask the hearer.
    (
        rf"^how {_MODAL} you (?!.* (?:i|me|my|we|us|our|your) |{_STATES} |{_CONDUCT} )(?=\w+ an? )",
        "how to ",
    ),
    (rf"^how to ({_MANNER} )(\w+ {_NAME})$", r"how to \2\1"),
    (r"^how to (?:tell|find out) (?=if |whether )", "how to know "),
    (r"^how to become ", "how to be "),
    (r"^how to get over (?=(?:my |the |a )?(?:fear|addiction) )", "how to overcome "),
    (rf"^({_ASKS} (?:\S+ )?(?:can|should|shall)) (?:we|one) ", r"\1 i "),
    (r"^(?:is it possible for me to|can (?:we|one)) (?!of )", "can i "),
    (r"^what (?:would|will) happen if ", "what happens if "),
    # Ways to ask anything else
    (r"^(?:how come|why is it that|what is the reason (?:why|that)) ", "why "),
    (r"^what is it that ", "what "),
    (rf"^({_ASKS}) exactly ", r"\1 "),
    (r"^(?:how is the weather|what is the weather like) ", "what is the weather "),
    (rf"({LITERAL}[\d.]+) (?:percent|per cent) ", r"\1% "),
    (rf"^(?:how much is|calculate|compute) (?={LITERAL}[\d.]+% of )", "what is "),
    (rf"^(?:how much|what) (?:do|does) ({_NAME})cost $", r"what is the price of \1"),
    (rf"^(where (?:is|are) {_NAME})(?:located|situated) $", r"\1"),
    (
        rf"^what (?:{_BE} your {_VIEWS} (?:on|about|of)|do you think of) ",
        "what do you think about ",
    ),
    (r"^(?:(?:how|what) does it feel(?: like)?|how is it like) ", "what is it like "),
    (r"^(?:what is the definition of|what is meant by|define) ", "what is "),
    (r"^what does (.+ )mean $", r"what is the meaning of \1"),
    (r"^(what|who) (is|are|was|were) (?:the )?(?:some of |some |a few of )", r"\1 \2 "),
    (r"^(what|who) are (?:the )?(?:good|greatest) ", r"\1 are best "),
    (r"^(?:is|are) there any ", "is there "),
    (r"^(do \w+ have) any ", r"\1 "),
    # Ways to say one thing
    (r"(?:different|various) (?=(?:types|kinds|ways) )", ""),
    (r"(start|begin|learn|it like) (?=\w{2,}ing )", r"\1 to "),
    (r"for (?=\w{2,}ing \w)", "to "),
    (r"in order to |(?<=learn )how to ", "to "),
    (rf"({_BEST} (?:\S+ ){{1,4}}you )(?:have )?(?:ever )?(?=\w+ )", r"\1"),
    (r"(?:main|primary|key) (?=(?:reason|cause|purpose|advantage|benefit|difference)s? )", ""),
    (r"(?:make|earn) money ", "earn money "),
    (r"my own ", "my "),
    (r"no one ", "nobody "),
    (r"capital city ", "capital "),
    (r"made (?:up|out) of ", "made of "),
    (r"(\w+(?:ish|ese|an|ch|ic)) language $", r"\1 "),
    (r"of all time $", "ever "),
    (rf"({_BEST} (?:\S+ ){{1,4}})on earth $", r"\1in the world "),
    (r"kind(s?) of ", r"type\1 of "),
    (r"benefit(s?) of ", r"advantage\1 of "),
    (r"films ", "movies "),
    (r"(?:hard|tough) (?=to |is it )", "difficult "),
    (r"(?<=\S )in general $", ""),
    (rf"(?:[,.?] )?and (?={_ASKS} )", "? "),
    (r"^(what is|who is) the (\w+ )$", r"\1 the-\2"),  # "What is time?" is another question
    (r"(?<!\bi )am (?!i )", "a.m. "),
    (r"a (few|little) ", r"a-\1 "),  # "few" is its opposite
    (r"not (\w+ly) ", r"not-\1 "),  # "not really" is not "really not"
]
_COMPILED = [(re.compile(rf"(?<![^ ])(?:{pattern})"), change) for pattern, change in _RULES]


def rephrased(words: list[str]) -> list[str]:
    line = " ".join(words) + " "
    for pattern, change in _COMPILED:
        line = pattern.sub(change, line)
    return line.split(" ")[:-1] or words
