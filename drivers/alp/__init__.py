"""Driver for ViALUX DMDs."""
