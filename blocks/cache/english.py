"""The English words that the guard may overlook, or take for one another.

Any other word must be the same in both prompts.
"""

import re


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


def _groups(text: str) -> dict[str, str]:
    """Each word of a group, with the group's first."""
    return {word: group.split()[0] for group in text.split(",") for word in group.split()}


# One of these shows that a prompt is English. In Spanish, "a" is no article to drop.
TELLS = _words(
    "the what which who when where why how is are does did can could should would you your my "
    "this that with from and to of for about between please define explain describe list show "
    "write give tell find"
)

ASKING = _words("what which who whom whose when where why how")
AUXILIARIES = _words("is are am was were do does did has have can could should would will")

_LANGUAGE = (
    "(english|french|spanish|german|italian|portuguese|dutch|russian|arabic|hindi|chinese|japanese"
    "|korean|latin|greek|turkish|polish|swedish|hebrew)"
)

# Such a prompt is about its own wording, so all of its words count as they stand.
ABOUT_WORDING = re.compile(
    r"\b(translat|spell|gramma|proofread|punctuat|rephras|paraphras|rewrit|reword|rhym|anagram"
    r"|palindrom|syllab|vowel|consonant|plural|singular|synonym|antonym|pronounc|capitali[sz]e"
    r"|uppercas|lowercas|regex|verbatim|echo\b|repeat\b|^(please )?(say|print|type|correct)\b"
    r"|(many|count|of)( the)? (words|letters|characters)\b|(do|to|can|would) (i |you )?say\b"
    r"|(this|the) (sentence|string|text|word|term|phrase)\b|opposite of|word for"
    rf"|{_LANGUAGE} for\b|^what.* in {_LANGUAGE}\W*$)",
    re.IGNORECASE,
)

# In such a prompt, every capital counts.
ABOUT_CODE = re.compile(
    r"\b(class|function|method|variable|constant|type|module|package|import|file|folder|directory"
    r"|path|table|column|field|key|branch|command|flag|parameter|attribute|tag|symbol|unit|gene"
    r"|username|password|named|called|return)(e?s)?\b|\w[_(]|`",
    re.IGNORECASE,
)

# In such a prompt, a word may be a keyword, and then it has no synonym.
ABOUT_KEYWORDS = re.compile(
    r"\b(\w*sql\w*|python|java(script)?|typescript|ruby|rust|php|perl|lua|bash|shell|git|css|html"
    r"|excel|keyword|statement|clause|operator|button|menu)s?\b|\bc[+#]|^what does \S+ (do|mean)",
    re.IGNORECASE,
)

# Words that are something else with a capital.
NAMES_TOO = _words(
    """
    turkey china chad jordan guinea jersey chile polish nice reading bath mobile buffalo phoenix
    march may august earth mercury mars sun moon congress house state west east north south
    apple amazon oracle shell target visa windows office word excel teams slack zoom chrome edge
    safari opera python java ruby rust swift react spring rails spark dart flutter express node
    bill mark will rose frank grant pat sue jack john bush trump gates jobs cook king queen prince
    jaguar puma dove gap subway ford mini fox sky orange blackberry android steam signal square
    god catholic democratic republican conservative liberal labour friends lost frozen cars cats
    aids sad act sat gre cat gate ram led pin sap rest soap cad arm aim map cap add and not none
    true false null nil string object number date time home user
    """
)

CONTRACTIONS = {
    "can't": "can not",
    "cannot": "can not",
    "won't": "will not",
    "whats": "what is",
    **{f"{word}'s": f"{word} is" for word in ASKING | {"that", "there", "it"}},
}
ENDINGS = {"n't": "not", "'re": "are", "'m": "am", "'ve": "have", "'ll": "will", "'s": "'s"}

# One may be left out, but "the doctor" is not "a doctor".
ARTICLES = _words("a an the")

# After one of these, "a" is a name.
LABELLED = _words(
    "vitamin hepatitis influenza plan option type class grade series section group team model "
    "column row point part appendix gate terminal block zone tier variable"
)

# A question may leave any of these out, but none stands for another.
OPTIONAL = _words("that , . ? really actually basically truly simply honestly")
BEFORE_VERBS = _words("to i you we can should not")
BEFORE_ACTIONS = _words("to avoid stop start")

# Each goes with the term after it. They must agree, except that each pair below counts as one.
LINKS = _words("of in at on about for from to with during through via into")
LIKE_LINKS = [_words(pair) for pair in ("in at", "on about", "through via")]

# Their number and their article count: "in a week", "in the week" and "in weeks" are three times.
_MEASURES = _words(
    """
    second minute hour day night week weekend weekday fortnight month quarter year decade
    morning afternoon evening monday tuesday wednesday thursday friday saturday sunday
    time number couple half third dozen hundred thousand lakh million crore billion trillion
    """
)
MEASURES = _MEASURES | {f"{word}s" for word in _MEASURES}

# With an article these are things, and without one something else.
STUFFS = _words("cold iron glass paper light chicken wood room work space change interest power")

# These are not more of what they would be without the "s".
NOT_PLURALS = _words(
    "news means goods arms glasses customs manners windows physics ethics politics economics odds "
    "savings premises spirits shorts woods lens does hers ours yours theirs rails pandas teams"
)

# Words that are one in every sense that they are likely to be asked in.
SYNONYMS = _groups(
    """
    is are am, do does, was were, has have, a an, if whether, vs versus, should shall,
    while whilst, among amongst, toward towards, everyone everybody, someone somebody,
    anyone anybody,

    disadvantage drawback, photo photograph picture pic,
    math mathematic, phone telephone, car automobile, tv television, ad advert advertisement,
    exam examination, info information, lawyer attorney, illness sickness,
    trait characteristic,

    start begin commence, buy purchase, fix repair, choose select,
    improve enhance, need require, happen occur, help assist,
    recommend suggest, summarize summarise, get obtain,

    biggest largest, bigger larger, fast quick quickly, fastest quickest,
    cheap inexpensive, richest wealthiest, legitimate legit, famous renowned, usually typically,
    almost nearly, maybe perhaps, often frequently, enough sufficient, wrong incorrect,

    color colour, favorite favourite, behavior behaviour, flavor flavour, honor honour,
    neighbor neighbour, labor labour, humor humour, center centre, theater theatre, gray grey,
    defense defence, license licence, program programme, traveling travelling,
    canceling cancelling, canceled cancelled, analyze analyse, practice practise,

    meter metre, liter litre, kilometer kilometre km, centimeter centimetre cm, kilogram kg
    """
)

IRREGULAR_PLURALS = _groups(
    "child children kid kids, man men, woman women, person people, foot feet, tooth teeth, "
    "mouse mice, life lives, movie movies, cookie cookies, calorie calories, cache caches"
)

_UNITS = """zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen
    fifteen sixteen seventeen eighteen nineteen"""
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
NUMBERS = {
    **{word: str(n) for n, word in enumerate(_UNITS.split())},
    **{word: str(10 * n) for n, word in enumerate(_TENS.split(), 2)},
    **_groups("1st first, 2nd second, 3rd third, 4th fourth, 5th fifth"),
}
