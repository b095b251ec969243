"""Acquire, resume, replay and queue runs."""
