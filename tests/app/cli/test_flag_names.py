import pytest

from solopix.app.cli.flag_names import format_flags


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("Set `skip_missing`.", "Set --skip-missing."),
        ("Give `order=zigzag` or `pairs=False`.", "Give --order zigzag or --no-pairs."),
        ("Reduce `range_v`.", "Reduce `range_v`."),
    ],
)
def test_settings_with_flags_are_printed_as_flags(solopix, message, expected):
    solopix("--version")
    assert format_flags(message) == expected
