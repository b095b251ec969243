"""Property tests of the drivers' encoders and parsers, against reference images and decoders."""

import io
import operator
import struct
from functools import reduce

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from solopix.drivers.alp.row_packing import RowFormat
from solopix.drivers.dlpc900 import image_encoding, protocol
from solopix.drivers.field import Placement
from solopix.drivers.screen.messages import Message
from solopix.drivers.serial.line_parser import LineFormat, LineParser, SerialStreamError
from solopix.sim_hardware.emulators.dlpc900_image import decode_image

property_settings = settings(max_examples=80, derandomize=True, database=None, deadline=None)
margins = st.integers(0, 9) | st.integers(120, 140)


@st.composite
def generate_mirror_cases(draw):
    """Return cells, their placement, and the expected (count, rows, columns) mirror states."""
    count = draw(st.integers(1, 24))
    shape = (draw(st.integers(1, 6)), draw(st.integers(1, 20)))
    cell = draw(st.integers(1, 3)), draw(st.integers(1, 9) | st.just(129))
    rng = np.random.default_rng(draw(st.integers(0, 1000)))
    cells = (rng.random((count, *shape)) < draw(st.sampled_from([0, 0.02, 0.5, 1]))) * np.uint8(255)
    top = draw(st.integers(0, 3))
    left = draw(margins)
    right = draw(margins)
    right += -(left + cell[1] * shape[1] + right) % 8
    mirrors = np.pad(
        np.kron(cells > 0, np.ones(cell, bool)), ((0, 0), (top, draw(st.integers(0, 3))), (left, right))
    )
    return cells, Placement(top, left, cell, shape), mirrors


@property_settings
@given(generate_mirror_cases(), st.integers(1, 2))
def test_dlpc900_images_decode_to_expected_mirrors(case, controllers):
    cells, placement, mirrors = case
    rows, columns = mirrors.shape[1:]
    images = image_encoding.encode_controller_images(cells, placement, (rows, columns), controllers)
    pixels = np.hstack([decode_image(image, (rows, columns // controllers)) for image in images])
    planes = np.unpackbits(pixels[..., ::-1], axis=2, bitorder="little").transpose(2, 0, 1)
    assert np.array_equal(planes[: len(cells)], mirrors)
    assert not planes[len(cells) :].any()


@property_settings
@given(st.integers(0, 255), st.integers(0, 2**16 - 1), st.binary(max_size=506))
def test_dlpc900_reports_contain_header_and_data(number, command, data):
    reports = protocol.build_reports(0x40, number, command, data)
    joined = b"".join(reports)
    assert {len(report) for report in reports} == {64}
    assert len(joined) - len(data) - 6 < 64
    assert struct.unpack_from("<BBHH", joined) == (0x40, number, len(data) + 2, command)
    assert joined[6:] == data.ljust(len(joined) - 6, b"\0")


@property_settings
@given(generate_mirror_cases(), st.integers(0, 1), st.integers(0, 2))
def test_alp_rows_unpack_to_expected_mirrors(case, skipped, padding):
    cells, placement, mirrors = case
    rows, columns = mirrors.shape[1:]
    packed = RowFormat(rows, skipped + columns // 8 + padding, skipped).encode_images(cells, placement)
    assert np.array_equal(
        np.unpackbits(packed, axis=2), np.pad(mirrors, ((0, 0), (0, 0), (8 * skipped, 8 * padding)))
    )
    assert packed.flags.c_contiguous
    assert np.array_equal(
        RowFormat(rows, columns, packed=False).encode_images(cells, placement), 255 * mirrors
    )


samples = st.lists(st.lists(st.integers(0, 4095), min_size=2, max_size=2), min_size=3, max_size=12)


def encode_lines(readings, first_counter):
    texts = (
        b"%d,%d,%d" % ((first_counter + number) % 256, *sample) for number, sample in enumerate(readings)
    )
    return b"".join(text + b"*%02X\r\n" % reduce(operator.xor, text) for text in texts)


def parse_chunks(data, chunk_size):
    parser = LineParser(LineFormat(2, counter=True, checksum=True, reading_range=range(4096)))
    parser.feed(b"\n")
    try:
        for start in range(0, len(data), chunk_size):
            parser.feed(data[start : start + chunk_size])
    except SerialStreamError:
        return parser.samples, False
    return parser.samples, True


@property_settings
@given(samples, st.integers(0, 255), st.integers(1, 40))
def test_line_parser_is_independent_of_chunk_size(readings, first_counter, chunk_size):
    assert parse_chunks(encode_lines(readings, first_counter), chunk_size) == (readings, True)


@property_settings
@given(samples, st.floats(0, 1), st.binary(max_size=1), st.integers(1, 40))
def test_corrupted_or_dropped_byte_never_yields_wrong_sample(readings, fraction, replacement, chunk_size):
    data = encode_lines(readings, 250)
    index = int(fraction * (len(data) - 20))
    parsed_samples, is_valid = parse_chunks(data[:index] + replacement + data[index + 1 :], chunk_size)
    assert parsed_samples == (readings if is_valid else readings[: len(parsed_samples)])


@property_settings
@given(generate_mirror_cases(), st.text('a\n\r"µ'), st.floats(0, 1, exclude_max=True))
def test_screen_message_round_trips_and_rejects_truncation(case, text, fraction):
    Message("play", {"text": text}, case[0][:, ::-1]).write(pipe := io.BytesIO())
    sent = pipe.getvalue()
    message = Message.read(io.BytesIO(sent))
    assert message.values == {"text": text}
    assert np.array_equal(message.images, case[0][:, ::-1])
    assert Message.read(io.BytesIO(sent[: int(fraction * len(sent))])) is None
