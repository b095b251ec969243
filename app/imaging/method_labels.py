"""The full names of the reconstruction methods, for the window and the command line's help."""

_METHOD_LABELS = {
    "correlation": "Correlation ghost imaging",
    "differential": "Differential ghost imaging",
    "orthonormal": "Orthonormalized correlation",
    "inverse": "Linear inverse",
    "tv": "Total variation",
    "lrcs": "LRCS",
    "iunet": "IU-net",
    "wang": "Wang's end-to-end network",
    "clr": "Complex linear regression",
    "decnet": "DecNet",
}


def get_method_label(method: str) -> str:
    """Return the full name of `method`, or `method` itself if it has none."""
    return _METHOD_LABELS.get(method, method)
