"""Create runs from data that was measured with other software."""
