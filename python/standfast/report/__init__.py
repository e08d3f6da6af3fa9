"""Results in; terminal, JSON, plots and Quarto out."""
