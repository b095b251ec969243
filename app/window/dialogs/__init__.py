"""The dialogs. Each is imported at first use, to keep start-up fast."""
