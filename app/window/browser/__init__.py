"""The Runs tab: a searchable list of stored runs."""
