"""The compare section."""
