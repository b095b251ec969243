"""Collect training data and train models."""
