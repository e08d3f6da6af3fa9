"""Plots. Each public one takes a result and matplotlib axes, and returns the axes."""
