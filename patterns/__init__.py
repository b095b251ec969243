"""Pattern sets: the exposures to display and the matching measurement operator."""
