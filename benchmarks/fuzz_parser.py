"""Damage Stan programs at random, and see that the scanner and parser succeed or raise our error.

    python benchmarks/fuzz_parser.py FOLDER [--rounds 20000] [--seed 1]

A damaged program that Stan's compiler still accepts must parse, and go through the search for
terms and hyperparameters. Any other outcome stops the run and shows the text.
"""

import argparse
import random
from collections import Counter
from pathlib import Path

from standfast.errors import InputError
from standfast.model.dataflow import trace
from standfast.model.exponents import find_components
from standfast.model.parser import parse
from standfast.model.sites import find_sites
from standfast.model.stanli_engine import translate
from standfast.model.tokens import scan

NOISE = [*"{}()[]<>,;:|~?'\"\\.#-é\0\n²٣", "/*", "*/", "//", "T[", ".1", "1e", "1_", "2i", "%/%"]


def damaged(text: str, rng: random.Random) -> str:
    """Cut, repeat or swap tokens, or put noise among them."""
    for _ in range(rng.choice((1, 1, 2, 5))):
        if not (tokens := scan(text)):
            break
        first = rng.randrange(len(tokens))
        one, last = tokens[first], tokens[min(first + rng.choice((0, 0, 1, 8)), len(tokens) - 1)]
        alike = rng.choice([token.text for token in tokens if token.kind == one.kind])
        span = text[one.start : last.end]
        forms = [
            "",
            span * 2,
            alike,
            f"({span})",
            f"-{span}",
            f"{{{span}}}",
            rng.choice(NOISE) + span,
        ]
        text = text[: one.start] + rng.choice(forms) + text[last.end :]
    return text


def is_stan(text: str) -> bool:
    try:
        return "\0" not in text and bool(translate(text))
    except RuntimeError:
        return False


def outcome(text: str) -> str:
    try:
        program = parse(text)
    except InputError:
        assert not is_stan(text), "Stan accepts what the parser refuses"
        return "refused by both"
    if not is_stan(text):
        return "refused by Stan alone"
    find_sites(trace(program))
    find_components(program)
    return "valid, and searched"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rounds", type=int, default=20_000)
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    programs = sorted({path.read_text() for path in arguments.folder.rglob("*.stan")})
    rng, counts = random.Random(arguments.seed), Counter()
    for _ in range(arguments.rounds):
        text = damaged(rng.choice(programs), rng)
        try:
            counts[outcome(text)] += 1
        except Exception:
            print(text)
            raise
    print("| outcome | programs |", "|---|---:|", sep="\n")
    print(*(f"| {name} | {count:,} |" for name, count in counts.most_common()), sep="\n")


if __name__ == "__main__":
    main()
