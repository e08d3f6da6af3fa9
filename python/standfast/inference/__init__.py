"""One method a file, each returning a Fit, and the checks behind its verdict."""
