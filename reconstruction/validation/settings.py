"""What a user can state about a recording, in place of what validation would infer."""

from ...common.settings import Settings, setting

MAX_LAG = 3


class ValidationSettings(Settings):
    """Overrides for validation. Each setting that is None is inferred from the data."""

    lag: int | None = setting(
        None,
        "Readings recorded before the first pattern's; negative if the first readings are missing.",
        limits=(-1000, 1000),
        unit="readings",
    )
    inverse_first: bool | None = setting(
        None, "In each inverse pair, the inverse's reading comes first.", label="Inverse pattern first"
    )
    polarity: str | None = setting(
        None,
        "Whether a reading rises or falls with light.",
        choices=("positive", "negative"),
        label="Detector polarity",
    )
    pattern_levels: str | None = setting(
        None,
        "Whether the buckets belong to patterns of 0/1 (unipolar) or of ±1 (bipolar).",
        choices=("unipolar", "bipolar"),
    )
    offset: float | None = setting(
        None, "The constant to subtract from each bucket, in the file's unit.", label="Bucket offset"
    )
    correct_drift: bool | None = setting(None, "Correct slow drift within a frame.", label="Drift correction")
    mask_outliers: bool | None = setting(
        None, "Leave out overload values and outliers.", label="Outlier rejection"
    )
