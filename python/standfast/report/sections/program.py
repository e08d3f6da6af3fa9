"""The program section."""
