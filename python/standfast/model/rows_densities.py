"""One row's share of a density, as Stan text, with its constants and its own truncation."""

from collections.abc import Sequence

from standfast.model.dataflow import Flow
from standfast.model.rows_shapes import inner_rank, rank
from standfast.model.syntax import Function, Node, Tilde
from standfast.model.terms import Density

# The loop variable and the length of a vectorised statement that is taken apart.
EACH, LENGTH = "sf_row_i", "sf_row_n"

_DISCRETE = {
    *("bernoulli", "bernoulli_logit", "binomial", "binomial_logit", "beta_binomial"),
    *("beta_neg_binomial", "hypergeometric", "categorical", "categorical_logit", "yule_simon"),
    *("discrete_range", "ordered_logistic", "ordered_probit", "poisson", "poisson_log"),
    *("neg_binomial", "neg_binomial_2", "neg_binomial_2_log", "multinomial", "multinomial_logit"),
    "dirichlet_multinomial",
}
# How each argument, the outcome first, goes to the rows: a real or an integer for each, a vector
# for each, or shared by all. Any other family takes a real for each after its outcome.
_LAYOUTS = {
    family: tuple(layout.split())
    for families, layout in {
        "binomial binomial_logit": "int int real",
        "beta_binomial": "int int real real",
        "discrete_range": "int int int",
        "hypergeometric": "int int int int",
        "categorical categorical_logit": "int shared",
        "categorical_logit_glm": "int vector shared shared",
        "ordered_logistic ordered_probit": "int real vector",
        "dirichlet": "vector vector",
        "multi_normal multi_normal_prec multi_normal_cholesky": "vector vector shared",
        "multi_student_t multi_student_t_cholesky": "vector shared vector shared",
    }.items()
    for family in families.split()
}
_JOINT = ("multi_gp", "multinomial", "dirichlet_multinomial", "lkj_", "gaussian_dlm", "wishart")

# The commonest families on whole vectors. They load and run twice as fast as a loop over rows.
_ON_VECTORS = {
    "normal": "-0.5 * square(({0} - {1}) ./ {2}) - (log({2}) + 0.5 * log(2 * pi()))",
    "bernoulli_logit": "-log1p_exp((1 - 2 * {0}) .* {1})",
    "poisson_log": "{0} .* {1} - exp({1}) - lgamma({0} + 1)",
}

# Overloads let Stan's own type checker tell a scalar from a container.
HELPERS = " ".join(
    [
        "vector sf_row_reals(real x, int n) { return rep_vector(x, n); }",
        *(
            f"vector sf_row_reals({kind} x, int n) {{ return to_vector(x); }}"
            for kind in ("vector", "row_vector", "array[] real")
        ),
        "array[] int sf_row_ints(int x, int n) { return rep_array(x, n); }",
        "array[] int sf_row_ints(array[] int x, int n) { return x; }",
    ]
)


def definition(flow: Flow, density: Density) -> Function | None:
    """Return the user's own function for a density, if it has one."""
    suffixes = ("lpdf", "lpmf") if density.suffix == "~" else (density.suffix,)
    wanted = [f"{density.distribution}_{suffix}" for suffix in suffixes]
    return next((f for f in flow.program.functions if f.name in wanted), None)


def row_rank(flow: Flow, density: Density) -> int | None:
    """Return the rank of one row of the outcome, or None if the density cannot be taken apart."""
    if density.distribution.removeprefix("inv_").startswith(_JOINT):
        return None
    return int(_LAYOUTS.get(density.distribution, ("",))[0] == "vector")


def whole(flow: Flow, density: Density) -> str:
    """Return the density as one expression."""
    parts = [flow.program.source(part) for part in (density.outcome, *density.arguments)]
    return _call(flow, density, density.distribution, parts)


def each(flow: Flow, density: Density) -> tuple[str, str]:
    """Return declarations to run once, and the expression for row `EACH` of `LENGTH`."""
    nodes = (density.outcome, *density.arguments)
    parts = [(flow.program.source(node), rank(flow, node)) for node in nodes]
    family = density.distribution
    if function := definition(flow, density):
        shares = _slices(function, parts)
    else:
        family, parts = _without_glm(family, parts)
        first = "int" if family in _DISCRETE else "real"
        layout = _LAYOUTS.get(family, (first, *["real"] * len(density.arguments)))[: len(parts)]
        shares = [
            _share(f"sf_row_a{position}", kind, *part)
            for position, (kind, part) in enumerate(zip(layout, parts, strict=True))
        ]
    setup, arguments = zip(*shares, strict=True)
    return " ".join(setup), _call(flow, density, family, arguments)


def on_vectors(flow: Flow, density: Density) -> str | None:
    """Return the vector of the rows' terms, after the declarations of `each`, if it has a form."""
    nodes = (density.outcome, *density.arguments)
    parts = [(flow.program.source(node), rank(flow, node)) for node in nodes]
    family, parts = _without_glm(density.distribution, parts)
    if family not in _ON_VECTORS or density.suffix.endswith("cdf"):
        return None
    kinds = ["int" if family in _DISCRETE else "real", "real", "real"]
    values = []
    for position, (kind, part) in enumerate(zip(kinds, parts, strict=False)):
        name = _share(f"sf_row_a{position}", kind, *part)[1]
        values.append(f"to_vector({name.partition('[')[0]})" if "[" in name else name)
    return _ON_VECTORS[family].format(*values)


Part = tuple[str, int | None]


def _without_glm(family: str, parts: list[Part]) -> tuple[str, list[Part]]:
    """Write a GLM as its plain family, on a linear predictor that is computed once."""
    if not family.endswith("_glm") or family in _LAYOUTS:
        return family, parts
    family = family.removesuffix("_glm").removesuffix("_id")
    start = 2 if family == "binomial_logit" else 1
    x, *rest = (text for text, _ in parts[start:])
    if family == "ordered_logistic":
        return family, [parts[0], (f"({x}) * ({rest[0]})", None), parts[3]]
    predictor = f"({rest[0]}) + ({x}) * ({rest[1]})"
    return family, [*parts[:start], (predictor, None), *parts[start + 3 :]]


def _share(name: str, kind: str, text: str, dimensions: int | None) -> tuple[str, str]:
    if kind == "vector" and dimensions == 2:
        return "", f"({text})[{EACH}]"
    if kind in ("vector", "shared"):
        return "", text
    if dimensions == 0:
        return f"{kind} {name} = {text};", name
    if dimensions == 1 and text.isidentifier():
        return "", f"{text}[{EACH}]"
    declared = f"array[{LENGTH}] int" if kind == "int" else f"vector[{LENGTH}]"
    return f"{declared} {name} = sf_row_{kind}s({text}, {LENGTH});", f"{name}[{EACH}]"


def _slices(function: Function, parts: list[Part]) -> list[tuple[str, str]]:
    """Call the user's vectorised density on one row. What is as long as the outcome is cut too."""
    shares = []
    for position, (argument, (text, _)) in enumerate(zip(function.arguments, parts, strict=False)):
        declared, name, setup = argument.type, f"({text})", ""
        if declared.base == "vector" and not declared.dims and not text.isidentifier():
            name = f"sf_row_a{position}"
            setup = f"vector[rows({text})] {name} = {text};"
        length = "rows" if inner_rank(declared) == 2 and not declared.dims else "size"
        cut = f"({length}({name}) == {LENGTH} ? {name}[{EACH}:{EACH}] : {name})"
        shares.append((setup, name if declared.is_scalar else cut))
    return shares


def _call(flow: Flow, density: Density, family: str, parts: Sequence[str]) -> str:
    def at(suffix: str, value: str) -> str:
        return f"{family}_{suffix}({value} | {', '.join(parts[1:])})"

    suffix = density.suffix
    if suffix == "~":
        function = definition(flow, density)
        discrete = family.removesuffix("_glm") in _DISCRETE
        suffix = function.name[-4:] if function else "lpmf" if discrete else "lpdf"
    text = at(suffix, parts[0])
    if not (isinstance(density.node, Tilde) and density.node.truncation):
        return text
    ends: list[Node | None] = [density.node.truncation.lower, density.node.truncation.upper]
    lower, upper = (flow.program.source(end) if end else "" for end in ends)
    if lower and upper:
        mass = f"log_diff_exp({at('lcdf', upper)}, {at('lcdf', lower)})"
    else:
        mass = at("lccdf", lower) if lower else at("lcdf", upper) if upper else "0"
    if lower and suffix == "lpmf":
        mass = f"log_sum_exp({at('lpmf', lower)}, {mass})"
    return f"{text} - {mass}"
