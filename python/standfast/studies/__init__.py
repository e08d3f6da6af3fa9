"""The two published studies, rerun."""
