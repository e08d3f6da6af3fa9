"""Numbers and lists as a reader wants them."""

import math
import re
from collections.abc import Sequence

from standfast.report.blocks import Span, Text, joined, sentence

MISSING = "n/a"
# Outside this range a number is shorter, and easier to read, with an exponent.
SMALLEST_PLAIN, LARGEST_PLAIN = 1e-4, 1e9
# A float holds no more than this, however small its sd.
MOST_DIGITS = 15
# Control characters drive terminals, and the direction overrides reorder what follows them.
UNPRINTABLE = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)


def printable(text: str) -> str:
    """Spell out each character that would act instead of showing, such as an escape."""
    return UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], text)


def one_line(text: str) -> str:
    """Return printable text with each run of white space as one space."""
    return printable(re.sub(r"[ \t\r\n]+", " ", text))


def exists(value: float | None) -> bool:
    """A number that does not exist is null in a saved result, and NaN in a fresh one."""
    return value is not None and math.isfinite(value)


def number(value: float | None, digits: int = 3, *, signed: bool = False) -> str:
    """Return `value` to `digits` significant figures, without trailing zeros."""
    if value is None or not exists(value):
        return MISSING
    if value == 0:
        return "0"
    sign = "+" if signed else ""
    if not SMALLEST_PLAIN <= abs(value) < LARGEST_PLAIN:
        mantissa, exponent = f"{value:{sign}.{digits - 1}e}".split("e")
        return f"{_trimmed(mantissa)}e{int(exponent)}"
    return _trimmed(f"{value:{sign},.{max(digits - 1 - _magnitude(value), 0)}f}")


def fixed(value: float | None, decimals: int = 2, *, signed: bool = False) -> str:
    """Return `value` to a number of decimals: for columns without units, such as shifts."""
    if value is None or not exists(value):
        return MISSING
    if abs(value) >= LARGEST_PLAIN:
        return number(value, signed=signed)
    return f"{value:{'+' if signed and round(value, decimals) else ''}z,.{decimals}f}"


def measured(value: float | None, scale: float | None) -> str:
    """Return `value` to the decimal place of the second figure of `scale`, its uncertainty.

    So 1000.0042 with an sd of 0.0013 keeps its last digit, and 4.9213 with 2.2 loses two.
    """
    if value is None or scale is None or not (exists(value) and exists(scale) and scale > 0):
        return number(value)
    decimals = 1 - _magnitude(scale)
    if SMALLEST_PLAIN <= max(abs(value), scale) < LARGEST_PLAIN and decimals < MOST_DIGITS:
        return fixed(value, max(decimals, 0))
    digits = _magnitude(value) + decimals + 1 if value else 1
    return number(value, min(max(digits, 1), MOST_DIGITS))


def percent(share: float | None, digits: int = 3) -> str:
    """Return 0.95 as 95%."""
    return f"{number(100 * share, digits)}%" if share is not None and exists(share) else MISSING


def duration(seconds: float | None) -> str:
    """Return a time in seconds or minutes."""
    if seconds is None or not exists(seconds):
        return MISSING
    return f"{number(seconds, 2)} s" if seconds < 120 else f"{number(seconds / 60, 2)} min"


def count(amount: int, noun: str, plural: str = "") -> str:
    """Return "1 row" or "1,200 rows"."""
    return f"{amount:,} {noun if amount == 1 else plural or noun + 's'}"


def listed(items: Sequence[Text], limit: int = 4) -> tuple[Span, ...]:
    """Return "a, b and c", or "a, b, c and 7 more" when there are more than `limit`."""
    if len(items) > limit:
        items = [*items[: limit - 1], f"{len(items) - limit + 1:,} more"]
    if len(items) < 2:
        return joined(items)
    return sentence("{} and {}", joined(items[:-1], ", "), items[-1])


def capitalised(text: str) -> str:
    """Start a sentence with `text`, and keep the capitals that it has."""
    return text[:1].upper() + text[1:]


def shortened(text: str, width: int) -> str:
    """Cut the middle out of a long name: its end often holds the index that tells it apart."""
    if len(text) <= width:
        return text
    tail = width // 3
    return f"{text[: width - tail - 1]}…{text[-tail:]}"


def _magnitude(value: float) -> int:
    return math.floor(math.log10(abs(value)))


def _trimmed(digits: str) -> str:
    return digits.rstrip("0").rstrip(".") if "." in digits else digits
