"""Perturbations of the log density, and the derivatives of the posterior along them."""
