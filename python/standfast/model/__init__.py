"""Stan text, data and log density: the only code that knows Stan's syntax or stanli."""
