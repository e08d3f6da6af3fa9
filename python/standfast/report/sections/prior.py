"""The prior section."""
