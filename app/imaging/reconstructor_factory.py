"""Create the `Reconstructor` of a stored or live run."""

from ...acquisition.storage.schema import Header
from ...calibration.run_corrections import RunCorrections
from ...patterns.pattern_set import PatternSet
from ...reconstruction.model import Model
from ...reconstruction.reconstructor import Reconstructor
from .live_messages import LiveSource


def create_reconstructor(
    method: str,
    channel: str,
    model: Model | None,
    source: Header | LiveSource,
    patterns: PatternSet | None,
    corrections: RunCorrections,
) -> Reconstructor:
    """Return a reconstructor for the run that `source` describes.

    Parameters
    ----------
    method, channel, model
        As for `Reconstructor`.
    source
        Gives the image shape and the dimensions of a frame's buckets.
    patterns
        The run's patterns; None for a blind run.
    corrections
        Gives the flat field.
    """
    return Reconstructor(
        method,
        channel,
        patterns and patterns.operator,
        model,
        pattern_count=source.pattern_count,
        column_count=source.column_count,
        flat_field=corrections.compute_flat_field(source.plan.shape),
    )
