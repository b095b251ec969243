"""All code that needs torch. The window's process never imports this package."""
