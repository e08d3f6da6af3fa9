"""How far can you trust this posterior? Audit an unedited Stan program in seconds."""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

# Each name is imported on first use, so that `standfast --help` loads no numerical library.
_HOMES = {
    "Model": "model.model",
    "Fit": "inference.result",
    "fit": "inference.methods",
    "fit_kl": "inference.custom_kl",
    "from_draws": "inference.draws",
    "prior_sensitivity": "robustness.prior",
    "power_sensitivity": "robustness.power",
    "what_if": "robustness.what_if",
    "influence": "robustness.influence",
    "audit": "analyses.audit",
    "Audit": "analyses.audit",
    "compare": "analyses.compare",
    "Comparison": "analyses.compare",
    "trials": "analyses.trials",
    "Trials": "analyses.trials",
    "StandfastError": "errors",
    "InputError": "errors",
    "FitError": "errors",
    "ToolchainError": "errors",
}
_MODULES = {"plots": "report.plots.public", "risk": "robustness.risk"}

__all__ = [*_HOMES, *_MODULES]


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    if name in _MODULES:
        return import_module(f"{__name__}.{_MODULES[name]}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(__all__)
