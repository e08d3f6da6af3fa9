"""Stan's messages, restated with the user's own file, line and variable."""

import re

from standfast.errors import InputError, StandfastError, UnsupportedProgram
from standfast.model.data import mismatch
from standfast.model.source import Source
from standfast.model.syntax import Program
from standfast.model.tokens import scan

_HEADING = re.compile(r"(\w+) error in '[^']*', line (\d+), column (\d+)")
_EXCERPT_END = re.compile(r"-{20,}\s*")
_SIZES = re.compile(r"variable name=(\w+);.*dims declared=\((.*?)\); dims found=\((.*?)\)")
_CONSTRAINT = re.compile(r"MIR check: (\w+)(.*)", re.DOTALL)
_USERS_FAULT = re.compile(
    r"MIR check|out of (bounds|range)|must (be|match|have)|is not a valid|negative"
)
_REMOVED = {
    "increment_log_prob": "Write target += ...; in place of increment_log_prob(...).",
    "get_lp": "Write target() in place of get_lp().",
    "if_else": "Write c ? a : b in place of if_else(c, a, b).",
    "fabs": "Write abs in place of fabs.",
    "multiply_log": "Write lmultiply in place of multiply_log.",
    "binomial_coefficient_log": "Write lchoose in place of binomial_coefficient_log.",
    "cov_exp_quad": "Write gp_exp_quad_cov in place of cov_exp_quad.",
}


def compile_error(message: str, source: Source) -> InputError:
    """Return stanc's message with the user's place, and how to update syntax that is gone."""
    heading = _HEADING.search(message)
    if heading is None:
        return InputError(f"Stan cannot compile {source.name}: {message.strip()}")
    kind, number, column = heading[1].lower(), int(heading[2]), int(heading[3])
    file, line = source.locate(number)
    text = source.text.split("\n")[number - 1 : number] or [""]
    start = max(0, column - 60)
    shown = text[0][start : start + 100].replace("\t", " ")
    cause = _EXCERPT_END.split(message)[-1].strip()
    lines = [f"{file} has a {kind} error on line {line}.", f"  {shown}"]
    lines += [f"  {' ' * (column - start)}^", cause]
    if advice := _update(text[0], cause):
        lines += [
            f"Stan has removed this syntax. {advice}",
            "To update a whole program, use Stan 2.32: stanc --print-canonical FILE",
        ]
    return InputError("\n".join(lines))


def _update(line: str, cause: str) -> str | None:
    words = [token.text for token in scan(line)]
    if "old array syntax" in cause:
        return "Write array[N] real y; in place of real y[N];."
    if "#" in words:
        return "Start a comment with // in place of #."
    for word in words:
        if word in _REMOVED and word in cause:
            return _REMOVED[word]
        if re.fullmatch(r"\w+_log", word) and word in cause:
            return (
                "Write f_lpdf(y | ...), f_lpmf, f_lcdf or f_lccdf in place of f_log(y, ...), "
                "f_cdf_log and f_ccdf_log."
            )
    if re.search(r"[\w\]]\s*<-", line):
        return "Assign with = in place of <-."
    if re.search(r"_cdf\s*\([^|]*\)", line) and "|" in cause:
        return "Write f_cdf(y | ...) in place of f_cdf(y, ...)."
    return None


def load_error(
    message: str, origin: str | None, program: Program, source: Source
) -> StandfastError:
    """Return the user's mistake behind a failure to load, or else that stanli lacks something."""
    declared = program.declarations("data")
    if (match := _SIZES.search(message)) and match[1] in declared:
        found = f"has shape [{match[3]}], where [{match[2]}] is expected"
        return mismatch(declared[match[1]], found, origin, program, source)
    if (match := _CONSTRAINT.search(message)) and match[1] in declared:
        found = "breaks its constraint: " + re.sub(r"\.0{6}\b", "", match[1] + match[2]).rstrip(".")
        return mismatch(declared[match[1]], found, origin, program, source)
    cause = re.sub(r"stanli (compile|prepare_data|MIR check):? ", "", message).strip()
    ours = message.startswith(("stanli", "mir:", "portable mir")) and not _USERS_FAULT.search(
        message
    )
    if "unsupported" in cause or ours:
        return UnsupportedProgram(cause.split(" | ")[0][:200])
    return InputError(f"Stan rejects {source.name} with {origin or 'no data'}: {cause}")
