"""Stan text as tokens, without its comments and white space."""

import re
from typing import NamedTuple

_DIGITS = r"[0-9]+(?:_[0-9]+)*"
_EXPONENT = rf"[eE][+-]?{_DIGITS}"
# The dot in `pair.1` or `f(x).2` picks from a tuple, so it starts no number.
_REAL = (
    rf"{_DIGITS}\.(?:{_DIGITS})?(?:{_EXPONENT})?|{_DIGITS}{_EXPONENT}"
    rf"|(?<![\w\])])\.{_DIGITS}(?:{_EXPONENT})?"
)
_TOKEN = re.compile(
    r"(?P<blank>\s+|//[^\n]*|/\*.*?(?:\*/|\Z))"
    r"|(?P<name>[A-Za-z][A-Za-z0-9_]*)"
    r"|(?P<include>\#include\s*(?:\"[^\"\n]*\"|<[^>\n]*>|[^\s]+))"
    r"|(?P<string>\"[^\"\n]*\")"
    rf"|(?P<imaginary>(?:{_REAL}|{_DIGITS})i\b)"
    rf"|(?P<real>(?<!\.)(?:{_REAL}))"
    rf"|(?P<int>{_DIGITS})"
    r"|(?P<symbol>%/%|\.[*/]=|\.[*/^]|[-+*/=!<>]=|&&|\|\||.)",
    re.DOTALL | re.ASCII,
)


class Token(NamedTuple):
    """`kind` is name, int, real, imaginary, string, symbol or include. Lines start at 1."""

    kind: str
    text: str
    start: int
    end: int
    line: int


def scan(text: str) -> list[Token]:
    """Return the tokens of any text. A character that Stan lacks is a symbol of its own."""
    tokens, line = [], 1
    for match in _TOKEN.finditer(text):
        word = match.group()
        if match.lastgroup != "blank":
            tokens.append(Token(match.lastgroup or "", word, *match.span(), line))
        line += word.count("\n")
    return tokens
