"""Validation of buckets against their patterns, by the statistics that images share."""
