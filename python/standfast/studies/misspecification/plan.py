"""The profiles, and the cells that a choice of options makes of them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from itertools import product

import numpy as np

from standfast import __version__
from standfast.errors import InputError
from standfast.studies.grid import Cell
from standfast.studies.misspecification.data import NOISES

CLOSED_FORMS = ("exact", "vb", "vb-diagonal", "safebayes")
STAN_METHODS = ("nuts", "advi", "fullrank", "laplace", "mle")
METHODS = {"blm": (*CLOSED_FORMS, *STAN_METHODS), "bnn": STAN_METHODS}
# The variational family is normal in log sigma^2 and in beta, as in the paper, or in beta / sigma.
COORDINATES = ("beta", "scaled")
VARIATIONAL = ("advi", "fullrank")

# The paper's network, its test set, and the sample size of its pictures of fits.
WIDTH, TEST_POINTS, PICTURED_SIZE = 20, 1000, 100
SIZES = (25, 50, 100, 200, 300, 500, 1000)
# At both limits, a full covariance takes about 4 GB.
MAX_SIZE, MAX_WIDTH = 10_000, 50
# Every cell is a file, and a task in the scheduler's memory.
MAX_CELLS = 100_000


@dataclass(frozen=True)
class Effort:
    """NUTS's warm-up, the draws from every fit, and the steps of CmdStan's ADVI."""

    warmup: int
    draws: int
    steps: int


@dataclass(frozen=True)
class Profile:
    """The seeds at each size: for the network, the linear model in Stan, and its closed forms."""

    network: Mapping[int, int]
    linear: Mapping[int, int]
    closed: Mapping[int, int]
    effort: Effort


PAPER = Effort(warmup=1000, draws=2000, steps=20_000)
_FEW, _ALL = {25: 2, 100: 2}, dict.fromkeys(SIZES, 30)
PROFILES = {
    "quick": Profile(_FEW, _FEW, dict.fromkeys((25, 50, 100, 300), 5), Effort(300, 1500, 5000)),
    # Most seeds go where the paper pictures its fits.
    "standard": Profile({25: 5, 50: 5, 100: 12, 300: 3}, {**_FEW, 300: 2}, _ALL, PAPER),
    "paper": Profile(_ALL, _ALL, _ALL, PAPER),
}

# Rough CPU seconds of a cell with the paper's effort, at these sizes. They order the cells and
# estimate a wait, and change no result.
COSTED_SIZES = (25, 100, 300, 1000, MAX_SIZE)
COSTS = {
    ("bnn", "nuts"): (2, 13, 32, 180, 6000),
    ("bnn", "advi"): (3.5, 5, 8, 20, 200),
    ("bnn", "fullrank"): (0.7, 5, 7, 20, 200),
    ("bnn", "laplace"): (0.5, 0.6, 1.2, 4, 60),
    ("bnn", "mle"): (0.3, 0.4, 2, 15, 150),
    ("blm", "nuts"): (0.3, 0.3, 0.4, 1, 10),
    ("blm", "advi"): (0.8, 0.9, 1.3, 3, 30),
    ("blm", "fullrank"): (5, 5, 5, 6, 15),
    ("blm", "laplace"): (0.1, 0.1, 0.1, 0.2, 1),
    ("blm", "mle"): (0.1, 0.1, 0.1, 0.2, 1),
}
CLOSED_FORM_COSTS = (0.01, 0.01, 0.01, 0.02, 0.2)
# How many times longer CmdStan takes over the paper's full covariance.
UNSTRUCTURED_COST = 1000


@dataclass(frozen=True)
class Options:
    """What to run. An empty choice, or no count of seeds, means the profile's own."""

    profile: str = "standard"
    models: Sequence[str] = ()
    methods: Sequence[str] = ()
    sizes: Sequence[int] = ()
    seeds: int | None = None
    seed: int = 1
    coordinates: str = COORDINATES[0]
    width: int = WIDTH
    structured: bool = True


def cells(options: Options) -> list[Cell]:
    """Return the grid. A cell holds just what its method reads, so runs can share cells."""
    check(options)
    profile, grid = PROFILES[options.profile], list[Cell]()
    for model, method in _pairs(options):
        closed = method in CLOSED_FORMS
        own = profile.closed if closed else profile.network if model == "bnn" else profile.linear
        seeds = {
            n: options.seeds or own.get(n, min(own.values())) for n in sorted(options.sizes or own)
        }
        if len(grid) + len(NOISES) * sum(seeds.values()) > MAX_CELLS:
            raise InputError(f"That is over the limit of {MAX_CELLS:,} fits. Use fewer --seeds.")
        pictured = ("heteroskedastic", min(seeds, key=lambda n: abs(n - PICTURED_SIZE)), 0)
        data_sets = [(n, offset) for n, count in seeds.items() for offset in range(count)]
        for noise, (n, offset) in product(NOISES, data_sets):
            grid.append(
                {
                    "model": model,
                    "method": method,
                    "noise": noise,
                    "n": n,
                    "seed": options.seed + offset,
                    "coordinates": options.coordinates if method in VARIATIONAL else None,
                    "width": options.width if model == "bnn" else 0,
                    "structured": options.structured and (model, method) == ("bnn", "fullrank"),
                    "effort": None if closed else asdict(profile.effort),
                    "pictured": (noise, n, offset) == pictured,
                    "version": __version__,
                }
            )
    return grid


def cost(cell: Cell) -> float:
    """Return the CPU seconds that a cell is expected to take."""
    table = COSTS.get((cell["model"], cell["method"]), CLOSED_FORM_COSTS)
    seconds = np.exp(np.interp(np.log(cell["n"]), np.log(COSTED_SIZES), np.log(table)))
    if cell["method"] == "nuts":
        effort = Effort(**cell["effort"])
        seconds *= (effort.warmup + effort.draws) / (PAPER.warmup + PAPER.draws)
    elif cell["method"] in VARIATIONAL and not cell["structured"]:
        seconds *= cell["effort"]["steps"] / PAPER.steps
        if cell["method"] == "fullrank" and cell["width"]:
            seconds *= UNSTRUCTURED_COST * cell["width"] / WIDTH
    return float(seconds * (cell["width"] or WIDTH) / WIDTH)


def _pairs(options: Options) -> Iterator[tuple[str, str]]:
    for model, methods in METHODS.items():
        for method in methods:
            if model in (options.models or METHODS) and method in (options.methods or methods):
                yield model, method


def check(options: Options) -> None:
    """Refuse options that make no grid."""
    for flag, given, known in (
        ("--profile", [options.profile], tuple(PROFILES)),
        ("--model", options.models, tuple(METHODS)),
        ("--method", options.methods, METHODS["blm"]),
        ("--coordinates", [options.coordinates], COORDINATES),
    ):
        if unknown := [name for name in given if name not in known]:
            raise InputError(f'There is no {flag} "{unknown[0]}". Choose from: {", ".join(known)}.')
    if unused := set(options.methods) - {method for _, method in _pairs(options)}:
        raise InputError(
            f"--method {min(unused)} is a closed form of the linear model. Add --model blm, or "
            f"choose from the network's methods: {', '.join(STAN_METHODS)}."
        )
    for flag, numbers, least, most in (
        ("--size", options.sizes, 1, MAX_SIZE),
        ("--seeds", [] if options.seeds is None else [options.seeds], 1, MAX_CELLS),
        ("--seed", [options.seed], 0, 2**32 - 1),
        ("--width", [options.width], 1, MAX_WIDTH),
    ):
        if outside := [number for number in numbers if not least <= number <= most]:
            raise InputError(f"{flag} must be from {least} to {most:,}, not {outside[0]:,}.")
