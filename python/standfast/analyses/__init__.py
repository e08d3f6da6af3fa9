"""Audit, compare and trials: they join the model, the fit and the findings."""
