"""The diagnostics section."""
