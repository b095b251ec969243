"""Import and export runs, and write figures, patterns and cards."""
