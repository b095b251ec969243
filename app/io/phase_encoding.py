"""Encryption of images on the simulated random-phase bench, to a file of buckets."""

from pathlib import Path

from ...common.datasets.load import load_images
from ...common.errors import UsageError
from ...common.images import format_shape
from ...common.io.image_writer import check_image_path, save_images
from ...patterns.recipe import parse_size
from ...sim_hardware.phase_encoding import encrypt
from ...sim_hardware.settings import EncodingSettings


def encode_images(
    images: str, out: Path, settings: EncodingSettings, size: str | None, fit: str | None, count: int | None
) -> str:
    """Encrypt `images`, save the result to the .npy file `out`, and return a one-line summary."""
    if out.suffix.lower() != ".npy":
        raise UsageError(f"{out} must end in .npy.")
    check_image_path(out)
    fields = encrypt(
        load_images(images, None if size is None else parse_size(size), fit, count=count), settings
    )
    save_images(fields, out)
    return f"{out}: {format_shape(fields.shape)}, {fields.dtype}, simulated"
