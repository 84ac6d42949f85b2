"""The small languages of sed, awk, jq and printf: which of their scripts do nothing but print."""

import re

_MAX_CHARS = 10_000


def _regex(delimiter: str) -> str:
    """Programs disagree on whether a delimiter in brackets ends the expression, so none may stand there."""
    brackets = rf"\[\^?+\]?+(?:\[:[a-z]+:\]|[^\]\[\n{delimiter}])*+\]"
    return rf"(?:\\[^\n]|{brackets}|[^\\\[\n{delimiter}])*+"


_ADDRESS = rf"(?:\d++(?:~\d++)?|\$|/{_regex('/')}/I?)"
_SUBSTITUTION = "|".join(rf"s[{d}]{_regex(d)}[{d}](?:\\[^\n]|[^\\\n{d}])*+[{d}][gpiI\d]*+" for d in "/|#,@")
_SED = re.compile(
    rf"(?:[\s;}}]*+(?:{_ADDRESS}(?: *+, *+(?:{_ADDRESS}|[+~]\d++))?)? *+!? *+"
    rf"(?:\{{|(?:{_SUBSTITUTION}|[pPdDqQnNgGhHxl=]) *+(?=[;}}\n]|\Z)))*+[\s;}}]*+",
    re.ASCII,
)

_AWK_TOKEN = re.compile(
    rf"""(?P<opens>(?:\A|&&|\|\||[(,~!{{}};\n])[ \t]*+)/{_regex("/")}/|"(?:[^"\\\n]|\\[^\n])*+"|"""
    r"(?P<name>[A-Za-z_]\w*+)|\d++(?:\.\d++)?(?![\w.])(?: *+/)?|&&|\|\||[-+*%^=!<>?:~$,;(){}\[\]\s]",
    re.ASCII,
)
_AWK_WORDS = frozenset(
    "BEGIN END NR NF FNR FS OFS RS ORS FILENAME RSTART RLENGTH if else for while in next exit print printf sprintf "
    "length substr index split sub gsub match tolower toupper int".split()
)


def sed_only_prints(script: str) -> bool:
    return len(script) <= _MAX_CHARS and bool(_SED.fullmatch(script))


def awk_only_prints(script: str) -> bool:
    if len(script) > _MAX_CHARS:
        return False
    at, printing = 0, False
    while at < len(script):
        token = _AWK_TOKEN.match(script, at)
        if not token or (printing and token[0] == ">"):
            return False
        at, name = token.end(), token["name"]
        # Any other name must be a variable of the script's own. `getline` is the one function with no brackets.
        is_variable = name and name.islower() and name != "getline" and not script[at:].lstrip().startswith("(")
        if name and name not in _AWK_WORDS and not is_variable:
            return False
        ends_statement = (token["opens"] or token[0]).strip() in (";", "}")
        printing = name in ("print", "printf") or (printing and not ends_statement)
    return True


def jq_only_prints(script: str) -> bool:
    """jq can neither write nor run. These words are its only ways to the environment and to other files."""
    return not re.search(r"(?<!\.)\b(?:env|import|include|modulemeta)\b|ENV", script)


def printf_only_prints(template: str) -> bool:
    """bash's `%n` sets a variable."""
    return bool(re.fullmatch(r"(?:[^%]|%[-+ #0-9.*]*+[%sdifgexXobcq])*+", template))
