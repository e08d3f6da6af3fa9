"""Parameters that serve the sampler and mean little to a reader."""

from standfast.model.dataflow import trace
from standfast.model.distributions import density_of
from standfast.model.noncentred import bare, is_twin
from standfast.model.parser import parse
from standfast.model.syntax import walk


def auxiliary_parameters(code: str) -> list[str]:
    """Return the Cholesky factors, and the vectors z of ``location + scale * z``."""
    flow = trace(parse(code))
    densities = filter(None, map(density_of, walk(flow.program.blocks.get("model"))))
    twins = {
        bare(d.outcome) for d in densities if is_twin(flow, d.outcome, d.distribution, d.arguments)
    }
    return [
        name
        for name, declared in flow.parameters.items()
        if "cholesky" in declared.type.base or (name in twins and not declared.type.is_scalar)
    ]
