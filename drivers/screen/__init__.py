"""Driver for projectors and other modulators that appear as a screen."""
