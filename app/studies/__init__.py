"""The papers' studies, which `solopix reproduce` regenerates."""
