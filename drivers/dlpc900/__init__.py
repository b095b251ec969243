"""Driver for TI LightCrafter 6500 and 9000 DMDs."""
