"""The verdict section."""
