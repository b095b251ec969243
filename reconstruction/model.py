"""Trained models and their safetensors files, which need neither torch nor pickle."""

import json
import zlib
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from ..common.errors import SolopixError
from ..common.filesystem import write_atomically
from ..common.images import Shape, format_shape
from ..common.validation import check_format_version
from ..patterns.operators import Operator
from ..patterns.stable_random import generate_integers

FORMAT_VERSION = 1
MAX_BYTES = 2**32
SHIPPED_MODELS = {
    name: Path(__file__).parent / "shipped" / f"{name}.safetensors" for name in ("general", "characters")
}


@dataclass(frozen=True, eq=False)
class Model:
    """The arrays and metadata that a trained method learned."""

    method: str
    channel: str
    shape: Shape
    """The height and width of the training images."""
    pattern_count: int | None
    """None if it works with any patterns."""
    arrays: dict[str, np.ndarray] = field(repr=False)
    """Includes "fingerprint" if the training patterns were known."""
    details: dict[str, Any] = field(default_factory=dict)
    name: str = "the model"

    def check_patterns_match(self, operator: Operator | None, count: int) -> None:
        """Raise `SolopixError` unless the `count` patterns are the model's own, or a prefix of them."""
        if self.pattern_count is None:
            return
        stored_fingerprint = self.arrays.get("fingerprint")
        if operator is None or stored_fingerprint is None:
            matches = count == self.pattern_count and (operator is None or operator.shape == self.shape)
        else:
            matches = (
                operator.shape == self.shape
                and count <= self.pattern_count
                and np.allclose(
                    compute_fingerprint(operator), stored_fingerprint[:count], rtol=1e-6, atol=1e-6
                )
            )
        if not matches:
            size_text = f" of {format_shape(operator.shape)}" if operator else ""
            raise SolopixError(
                f"{self.name} was trained for other patterns "
                f"({self.pattern_count} of {format_shape(self.shape)}) than these {count}{size_text}. "
                "Use the same family, order, seed and pairs, or train a new model."
            )

    def save(self, path: Path) -> None:
        """Write the model to `path` atomically, with a checksum."""
        header = {
            "format_version": FORMAT_VERSION,
            "software": version("solopix"),
            "method": self.method,
            "channel": self.channel,
            "shape": self.shape,
            "pattern_count": self.pattern_count,
            "details": self.details,
        }
        _check_size(sum(array.nbytes for array in self.arrays.values()), "The model")
        arrays = {name: np.ascontiguousarray(array) for name, array in self.arrays.items()}
        header["crc32"] = _compute_checksum(header, arrays)
        with write_atomically(path) as file:
            file.write(safetensors.numpy.save(arrays, {"solopix": json.dumps(header)}))


def compute_fingerprint(operator: Operator) -> np.ndarray:
    """Return the buckets of a fixed random image, which identify patterns however they were specified."""
    height, width = operator.shape
    return operator.forward(generate_integers(0, height * width, "u1").reshape(height, width) / 255)


def load_model(source: str | Path) -> Model:
    """Load a model from a file, or a shipped model by name.

    Raises
    ------
    SolopixError
        If the file is missing, damaged, too large, or of a newer format.
    """
    path = SHIPPED_MODELS.get(str(source), Path(source))
    if not path.is_file():
        raise SolopixError(f"There is no model file {source}. Shipped models: {', '.join(SHIPPED_MODELS)}.")
    _check_size(path.stat().st_size, str(source))
    try:
        with safetensors.safe_open(path, framework="numpy") as file:
            header = dict(json.loads((file.metadata() or {})["solopix"]))
            check_format_version(header, FORMAT_VERSION, str(source))
            # Copy, so that the file is not left mapped and locked on Windows.
            arrays = {name: file.get_tensor(name).copy() for name in file.keys()}  # noqa: SIM118
        if "crc32" in header and header.pop("crc32") != _compute_checksum(header, arrays):
            raise SolopixError(f"{source} is damaged: it fails its checksum. Restore it, or train it again.")
        shape = tuple(header["shape"])
        return Model(
            header["method"], header["channel"], shape, header["pattern_count"], arrays, header["details"],
            str(source),
        )  # fmt: skip
    except (safetensors.SafetensorError, KeyError, ValueError, TypeError):
        raise SolopixError(f"{source} is not a solopix model, or it is damaged.") from None


def _compute_checksum(header: dict[str, Any], arrays: dict[str, np.ndarray]) -> int:
    crc = zlib.crc32(json.dumps(header).encode())
    for name in sorted(arrays):
        crc = zlib.crc32(arrays[name].data, crc)
    return crc


def _check_size(size_bytes: int, source: str) -> None:
    if size_bytes > MAX_BYTES:
        raise SolopixError(
            f"{source} takes {size_bytes / 1e9:.1f} GB, over a model's limit of {MAX_BYTES / 1e9:.1f} GB. "
            "Train one for a smaller size or fewer patterns."
        )
