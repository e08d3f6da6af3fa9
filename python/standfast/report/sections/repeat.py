"""The repeat section."""
