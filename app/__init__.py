"""Workflows, the window and the command line."""
