"""Densities in a program: what their arguments are called, and what kind of number each is.

The names are those of the Stan Functions Reference.
"""

import re
from dataclasses import dataclass
from typing import NamedTuple

from standfast.model.syntax import Call, Node, Program, Tilde

_DENSITY = re.compile(r"(\w+)_(lu?p[dm]f|lc?cdf)")

SIDES = ("lower", "upper")
# name:kind. A location moves by a scale, and a bound is an end of the support.
_SIGNATURES = {
    "std_normal": "",
    "normal lognormal cauchy double_exponential logistic": "mu:location sigma:scale",
    "gumbel": "mu:location beta:scale",
    "student_t": "nu:shape mu:location sigma:scale",
    "skew_normal": "xi:location omega:scale alpha:skew",
    "exp_mod_normal": "mu:location sigma:scale lambda:rate",
    "skew_double_exponential": "mu:location sigma:scale tau:probability",
    "chi_square inv_chi_square": "nu:shape",
    "scaled_inv_chi_square": "nu:shape sigma:scale",
    "exponential": "beta:rate",
    "gamma": "alpha:shape beta:rate",
    "inv_gamma": "alpha:shape beta:scale",
    "weibull frechet": "alpha:shape sigma:scale",
    "rayleigh": "sigma:scale",
    "loglogistic": "alpha:scale beta:shape",
    "pareto": "y_min:lower alpha:shape",
    "pareto_type_2": "mu:lower lambda:scale alpha:shape",
    "beta": "alpha:shape beta:shape",
    "beta_proportion": "mu:probability kappa:shape",
    "von_mises": "mu:location kappa:shape",
    "uniform": "alpha:lower beta:upper",
    "dirichlet": "alpha:shape",
    "multi_normal": "mu:location Sigma:covariance",
    "multi_normal_prec": "mu:location Omega:precision",
    "multi_normal_cholesky": "mu:location L:cholesky",
    "multi_student_t": "nu:shape mu:location Sigma:covariance",
    "multi_student_t_cholesky": "nu:shape mu:location L:cholesky",
    "lkj_corr lkj_corr_cholesky": "eta:shape",
    "wishart inv_wishart": "nu:shape Sigma:covariance",
    "wishart_cholesky inv_wishart_cholesky": "nu:shape L_S:cholesky",
}
# These have no mass below zero.
POSITIVE = (
    *("lognormal", "chi_square", "inv_chi_square", "scaled_inv_chi_square", "exponential"),
    *("gamma", "inv_gamma", "weibull", "frechet", "rayleigh", "loglogistic"),
)


@dataclass(frozen=True, eq=False)
class Density:
    """``outcome ~ distribution(arguments)`` or a call. `suffix` is ~, lpdf, lupmf, lccdf, ..."""

    node: Tilde | Call
    distribution: str
    suffix: str
    outcome: Node
    arguments: tuple[Node, ...]


class Argument(NamedTuple):
    name: str
    kind: str


_ARGUMENTS = {
    family: tuple(Argument(*argument.split(":")) for argument in signature.split())
    for families, signature in _SIGNATURES.items()
    for family in families.split()
}


def split_density(function: str) -> tuple[str, str] | None:
    """Return ("normal", "lpdf") for normal_lpdf, and None for a function that is no density."""
    match = _DENSITY.fullmatch(function)
    return (match[1], match[2]) if match else None


def density_of(node: Node) -> Density | None:
    if isinstance(node, Tilde):
        return Density(node, node.distribution, "~", node.outcome, node.arguments)
    if isinstance(node, Call) and node.arguments and (parts := split_density(node.name)):
        return Density(node, *parts, node.arguments[0], node.arguments[1:])
    return None


def signature(program: Program, distribution: str, count: int) -> tuple[Argument, ...]:
    """Return the `count` arguments after the outcome. A user's own are of the kind "unknown"."""
    for function in program.functions:
        family = split_density(function.name)
        if family and family[0] == distribution and len(function.arguments) == count + 1:
            return tuple(Argument(a.name, "unknown") for a in function.arguments[1:])
    known = _ARGUMENTS.get(distribution, ())
    if len(known) == count:
        return known
    return tuple(Argument(f"argument {i + 1}", "unknown") for i in range(count))
