"""Open, list, summarize and reprocess stored runs."""
