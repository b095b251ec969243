"""Import of buckets, patterns, coefficient tables and traces."""

import tempfile
from pathlib import Path

import numpy as np
import pytest
import scipy.io
import scipy.linalg
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

import solopix
from solopix.acquisition.importers import trace_reader
from solopix.patterns.build import build_patterns

pytestmark = pytest.mark.filterwarnings("ignore:.*(not supported by the data|unsupported)")

RNG = np.random.default_rng(0)
SCENE = RNG.random((8, 8))
HADAMARD = scipy.linalg.hadamard(64)
BUCKETS = HADAMARD @ SCENE.ravel()
READINGS = np.column_stack([SCENE.sum() + BUCKETS, SCENE.sum() - BUCKETS]).ravel() / 2
EXPECTED = pytest.approx(SCENE, abs=1e-5)


def reconstruct_image(run, **options):
    return solopix.reconstruct(run, "orthonormal", **options)


@pytest.fixture
def import_buckets(tmp_path):
    return lambda buckets, **options: solopix.import_run(
        buckets, out=Path(tempfile.mkdtemp(dir=tmp_path)) / "run", **options
    )


def test_measured_car_matches_with_pattern_matrix_and_family_name(data, tmp_path):
    car = data / "measured" / "car.mat"
    from_matrix = solopix.import_run(f"{car}:data", patterns=f"{car}:vecs", out=tmp_path / "matrix")
    from_family = solopix.import_run(
        f"{car}:data", patterns="hadamard", order="natural", size=32, out=tmp_path / "family"
    )
    variables = scipy.io.loadmat(car)
    expected = np.linalg.solve(variables["vecs"].astype(float), variables["data"].ravel()).reshape(32, 32)
    for run in (from_matrix, from_family):
        assert solopix.reconstruct(run, "inverse") == pytest.approx(expected, abs=1e-4 * np.ptp(expected))
    partial = solopix.reconstruct(from_family, "tv", count=256, order="zigzag")
    assert np.corrcoef(partial.ravel(), expected.ravel())[0, 1] > 0.85


@pytest.mark.parametrize(
    "patterns", ["hadamard", HADAMARD, HADAMARD.reshape(64, 8, 8), HADAMARD.reshape(8, 8, 64)], ids=range(4)
)
@pytest.mark.parametrize("buckets", [BUCKETS, BUCKETS[None], BUCKETS[:, None]], ids=range(3))
def test_layout_is_inferred_from_the_pattern_count(tmp_path, buckets, patterns):
    run = solopix.import_run(buckets, patterns=patterns, out=tmp_path / "run")
    assert reconstruct_image(run) == EXPECTED


def test_pairs_are_differenced(tmp_path):
    run = solopix.import_run(READINGS + 5, patterns="hadamard", pairs=True, out=tmp_path / "run")
    assert reconstruct_image(run) == EXPECTED


def test_two_columns_require_layout(tmp_path):
    columns = np.column_stack([3 * BUCKETS, BUCKETS])
    with pytest.raises(solopix.UsageError, match="`layout`"):
        solopix.import_run(columns, patterns="hadamard", out=tmp_path / "run")
    run = solopix.import_run(columns, patterns="hadamard", layout="patterns,channels", out=tmp_path / "run")
    assert reconstruct_image(run, channel="polarization") == pytest.approx(2 * SCENE)


def test_blind_run_requires_a_trained_model(tmp_path):
    patterns = RNG.random((100, 64))
    images = RNG.random((200, 8, 8))
    run = solopix.import_run(patterns @ SCENE.ravel(), out=tmp_path / "run")
    with pytest.raises(solopix.SolopixError, match="blind"):
        solopix.reconstruct(run, "tv")
    model = solopix.train("lrcs", images, buckets=images.reshape(200, -1) @ patterns.T)
    assert solopix.reconstruct(run, model=model) == pytest.approx(SCENE, abs=0.01)


@settings(max_examples=60, derandomize=True, database=None, deadline=None)
@given(
    axes=st.permutations(["frames", "patterns", "pairs", "channels"]),
    frames=st.sampled_from([1, 3, 5]),
    channels=st.sampled_from([1, 2]),
    pairs=st.sampled_from(["none", "interleaved", "beside"]),
    shape=st.sampled_from([(8, 8), (8, 10)]),
    levels=st.sampled_from([(0, 1), (0, 255), (-1, 1)]),
    pattern_format=st.sampled_from(["stack", "matrix", "column-major"]),
    is_pattern_axis_last=st.booleans(),
    has_layout=st.booleans(),
)
def test_any_axis_order_imports_correctly_or_requires_layout(
    axes, frames, channels, pairs, shape, levels, pattern_format, is_pattern_axis_last, has_layout
):
    rng = np.random.default_rng(1)
    masks = rng.integers(2, size=(37, *shape))
    scenes = rng.random((frames, channels, *shape))
    rows = 2 * masks - 1 if pairs != "none" or levels[0] else masks
    expected = np.einsum("phw,fchw->fpc", rows, scenes)
    readings = expected[:, :, None] if pairs == "none" else np.stack([9 + expected, 9 - expected], 2) / 2
    readings = readings if pairs == "beside" else readings.reshape(frames, -1, 1, channels)
    readings = readings.transpose([["frames", "patterns", "pairs", "channels"].index(name) for name in axes])
    layout = ",".join(name for name, size in zip(axes, readings.shape, strict=True) if size > 1)
    stack = np.where(masks, levels[1], levels[0])
    if pattern_format == "column-major":
        stack = stack.swapaxes(1, 2)
    if pattern_format != "stack":
        stack = stack.reshape(37, -1)
    with tempfile.TemporaryDirectory() as directory:
        try:
            run = solopix.import_run(
                readings.squeeze(),
                patterns=np.moveaxis(stack, 0, -1) if is_pattern_axis_last else stack,
                out=Path(directory) / "run",
                size=shape,
                pairs=pairs != "none",
                layout=layout if has_layout else None,
                column_major=pattern_format == "column-major",
            )
        except solopix.UsageError as error:
            assert not has_layout
            assert "`layout" in str(error)
        else:
            # Without `layout`, shape (2, patterns) means two frames.
            expected_buckets = (
                expected if has_layout or layout != "channels,patterns" else expected.swapaxes(0, 2)
            )
            assert run.buckets == pytest.approx(expected_buckets)
            assert np.array_equal(run.patterns.operator.matrix, rows.reshape(37, -1))


def test_pair_columns_import_with_a_time_column(import_buckets):
    table = np.column_stack([np.arange(64) * 0.01, READINGS.reshape(64, 2)])
    assert reconstruct_image(import_buckets(table, patterns="hadamard", pairs=True)) == EXPECTED


def test_header_distinguishes_detectors_from_frames(import_buckets, tmp_path):
    def save_table(header):
        np.savetxt(
            tmp_path / "a.csv",
            np.outer(BUCKETS, [1, 3, 4][: header.count(",") + 1]),
            "%.17g",
            ",",
            header=header,
        )
        return tmp_path / "a.csv"

    run = import_buckets(save_table("Perpendicular (V),Parallel (V)"), patterns="hadamard")
    assert reconstruct_image(run, channel="polarization") == pytest.approx(2 * SCENE)
    assert import_buckets(save_table("scan 1,scan 2,scan 3"), patterns="hadamard").frame_count == 3
    with pytest.raises(solopix.UsageError, match="`columns`"):
        import_buckets(save_table("monitor,signal,heat"), patterns="hadamard")
    run = import_buckets(save_table("monitor,signal,heat"), patterns="hadamard", columns="signal")
    assert reconstruct_image(run) == pytest.approx(3 * SCENE)


def test_skip_missing_masks_nan_buckets(import_buckets):
    buckets = np.where(np.arange(64) % 5 == 3, np.nan, BUCKETS)
    with pytest.raises(solopix.SolopixError, match="`skip_missing`"):
        import_buckets(buckets, patterns="hadamard")
    run = import_buckets(buckets, patterns="hadamard", skip_missing=True)
    assert np.array_equal(run.buckets.ravel(), buckets, equal_nan=True)


@pytest.mark.parametrize("patterns", [None, "hadamard"])
@pytest.mark.parametrize("shape", [(1, 64, 3), (2, 64, 3), (5, 64, 4)], ids=str)
def test_colour_channels_are_rejected_and_not_read_as_frames(import_buckets, shape, patterns):
    with pytest.raises(solopix.UsageError, match=f"have {shape[2]} channels"):
        import_buckets(RNG.random(shape), patterns=patterns)


@pytest.mark.parametrize("name", ["empty-cell.csv", "error-in-first-cell.csv", "comment-on-first-row.lvm"])
def test_case_tables_keep_all_rows(data, import_buckets, name):
    run = import_buckets(data / "cases" / name, patterns="hadamard", skip_missing=name.endswith(".csv"))
    scene = np.load(data / "cases" / "cases.npz")["scene"]
    assert np.corrcoef(solopix.reconstruct(run).ravel(), scene.ravel())[0, 1] > 0.98


@pytest.mark.parametrize("patterns", [None, "hadamard"])
@pytest.mark.parametrize(("index", "cell"), [(0, "ERR"), (20, ""), (63, "#N/A")])
def test_invalid_cell_keeps_its_row(import_buckets, tmp_path, patterns, index, cell):
    lines = [str(bucket) for bucket in BUCKETS]
    lines[index] = cell
    path = tmp_path / "buckets.csv"
    path.write_text("\n".join(lines))
    with pytest.raises(solopix.SolopixError, match=f"row {index + 1} "):
        import_buckets(path, patterns=patterns)
    run = import_buckets(path, patterns=patterns, skip_missing=True)
    expected = np.where(np.arange(64) == index, np.nan, BUCKETS)
    assert np.array_equal(run.buckets.ravel(), expected, equal_nan=True)


@pytest.mark.parametrize("levels", [(-0.15, 0.15), (0, 0.15), (-40, 40)], ids=str)
def test_pattern_matrix_is_rescaled_to_the_display_range(tmp_path, levels):
    np.save(tmp_path / "patterns.npy", np.where(HADAMARD > 0, levels[1], levels[0]))
    patterns = build_patterns(solopix.Plan(patterns=str(tmp_path / "patterns.npy"), size=8))
    assert patterns.binary
    assert np.array_equal(patterns.operator.matrix, HADAMARD)


@pytest.mark.parametrize("order", ["natural", "sequency"])
def test_column_major_hadamard_rows_import_correctly(import_buckets, order):
    scene = RNG.random((8, 16))
    rows = scipy.linalg.hadamard(128)
    rows = rows[np.argsort(np.count_nonzero(np.diff(rows), axis=1))] if order == "sequency" else rows
    buckets = rows[:100] @ scene.ravel("F")
    run = import_buckets(buckets, patterns="hadamard", order=order, size="8x16", count=100, column_major=True)
    assert reconstruct_image(run) == pytest.approx((rows[:100].T @ buckets / 128).reshape(8, 16, order="F"))


def test_ambiguous_pattern_matrix_requires_pattern_axis(import_buckets):
    columns = RNG.random((81, 64))
    buckets = np.tile(RNG.random(81) @ columns, (81, 1))
    with pytest.raises(solopix.UsageError, match="`pattern_axis=last`"):
        import_buckets(buckets, patterns=columns)
    assert import_buckets(buckets, patterns=columns, pattern_axis="last").patterns.shape == (
        9,
        9,
    )


class TestPatternImages:
    MASKS = (HADAMARD.reshape(64, 8, 8) > 0).astype(np.uint8)

    @staticmethod
    def save_images(images, directory):
        directory.mkdir()
        for index, image in enumerate(images):
            Image.fromarray(image).save(directory / f"Pattern_{index}.{'BMP' if index % 2 else 'png'}")
        return str(directory)

    @pytest.mark.parametrize("images", [MASKS, MASKS > 0, np.stack([255 * MASKS] * 3, axis=3)], ids=range(3))
    def test_directory_is_read_in_numeric_order(self, import_buckets, tmp_path, images):
        directory = self.save_images(images, tmp_path / "shown")
        assert reconstruct_image(import_buckets(READINGS[0::2], patterns=directory)) == EXPECTED

    def test_display_images_with_inverses_are_cropped_and_downsampled(self, import_buckets, tmp_path):
        shown = np.stack([self.MASKS, 1 - self.MASKS], axis=1).reshape(128, 8, 8)
        large = np.pad(255 * shown.repeat(5, 1).repeat(5, 2), ((0, 0), (3, 4), (240, 240)))
        directory = self.save_images(large, tmp_path / "shown")
        with pytest.raises(solopix.UsageError, match="`size`"):
            import_buckets(READINGS, patterns=directory, pairs=True)
        assert reconstruct_image(import_buckets(READINGS, patterns=directory, pairs=True, size=8)) == EXPECTED

    def test_field_is_the_bounding_box_of_all_lit_pixels(self, import_buckets, tmp_path):
        spots = 255 * np.eye(64, dtype=np.uint8).reshape(64, 8, 8)
        directory = self.save_images(
            np.pad(spots.repeat(3, 1).repeat(3, 2), ((0, 0), (1, 2), (5, 5))), tmp_path / "shown"
        )
        assert reconstruct_image(import_buckets(SCENE.ravel(), patterns=directory, size=8)) == EXPECTED

    def test_image_of_another_size_is_named(self, import_buckets, tmp_path):
        directory = self.save_images([*self.MASKS, np.zeros((9, 9), np.uint8)], tmp_path / "shown")
        with pytest.raises(solopix.SolopixError, match=r"Pattern_64\.png is 9x9"):
            import_buckets(BUCKETS, patterns=directory)

    def test_signed_tiff_stack_imports(self, import_buckets, tmp_path):
        tifffile.imwrite(tmp_path / "shown.tif", HADAMARD.reshape(64, 8, 8).astype(np.int8))
        assert reconstruct_image(import_buckets(BUCKETS, patterns=tmp_path / "shown.tif")) == EXPECTED


class TestTables:
    DISC = 0.1 + np.exp(-(np.hypot(*np.ogrid[-13:19, -20:12]) ** 2) / 60)

    @staticmethod
    def compute_haar_table(image, rows, sign=1, swapped=False):
        if len(image) == rows:
            return image
        a, b, c, d = (image[row::2, column::2] / 2 for row in (0, 1) for column in (0, 1))
        right = sign * (b + d - a - c)
        below = sign * (c + d - a - b)
        if swapped:
            right, below = below, right
        coarser = TestTables.compute_haar_table(a + b + c + d, rows, sign, swapped)
        return np.block([[coarser, right], [below, a + d - b - c]])

    def test_measured_phantom_matches_its_camera_image(self, data, import_buckets):
        file = data / "measured" / "phantom-haar.mat"
        run = import_buckets(f"{file}:W", patterns="haar")
        assert run.bucket_count == 64 * 64
        assert np.corrcoef(reconstruct_image(run).ravel(), scipy.io.loadmat(file)["F"].ravel())[0, 1] > 0.93

    @pytest.mark.parametrize("rows", [1, 2, 8])
    @pytest.mark.parametrize("image", [DISC, -DISC, DISC[:16]], ids=range(3))
    def test_haar_table_of_any_depth_imports(self, import_buckets, image, rows):
        run = import_buckets(self.compute_haar_table(image, rows), patterns="haar", size=image.shape)
        # A recording that is negative throughout is inverted on import.
        assert reconstruct_image(run) == pytest.approx(np.abs(image))

    def test_other_haar_convention_is_reported(self, import_buckets):
        table = self.compute_haar_table(self.DISC, 4, -1, swapped=True)
        with pytest.raises(solopix.UsageError, match="`haar_difference=first-second` `haar_top_right=rows`"):
            import_buckets(table, patterns="haar")
        run = import_buckets(table, patterns="haar", haar_difference="first-second", haar_top_right="rows")
        assert reconstruct_image(run) == pytest.approx(self.DISC)

    def test_signed_image_requires_haar_approximation(self, import_buckets):
        image = self.DISC - self.DISC.mean()
        table = self.compute_haar_table(image, 4)
        with pytest.raises(solopix.UsageError, match="`haar_approximation`"):
            import_buckets(table, patterns="haar")
        assert reconstruct_image(
            import_buckets(table, patterns="haar", haar_approximation=4)
        ) == pytest.approx(image)

    @pytest.mark.parametrize("order", ["natural", "sequency"])
    @pytest.mark.parametrize("unmeasured", [0, np.nan, "cut"])
    def test_partial_hadamard_table_imports(self, import_buckets, order, unmeasured):
        rows = scipy.linalg.hadamard(32)
        rows = rows[np.argsort(np.count_nonzero(np.diff(rows), axis=1))] if order == "sequency" else rows
        corner = rows[:12] @ RNG.random((32, 32)) @ rows[:9].T
        if unmeasured == "cut":
            run = import_buckets(corner, patterns="hadamard", order=order, size=32, layout="rows,columns")
        else:
            table = np.pad(corner, ((0, 20), (0, 23)), constant_values=unmeasured)
            run = import_buckets(table, patterns="hadamard", order=order)
        assert run.bucket_count == corner.size
        assert reconstruct_image(run) == pytest.approx(rows[:12].T @ corner @ rows[:9] / 1024)

    def test_ambiguous_table_or_frames_requires_size(self, import_buckets):
        frames = np.tile(BUCKETS, (64, 1))
        with pytest.raises(solopix.UsageError, match="`size=64` for a table, or `size=8`"):
            import_buckets(frames, patterns="hadamard")
        assert import_buckets(frames, patterns="hadamard", size=8).frame_count == 64


class TestTrace:
    @staticmethod
    def generate_trace(missing_edges=(), pause_index=None, period=20.3):
        starts = 100 + period * np.arange(128)
        starts[pause_index or 128 :] += 2 * period
        samples = np.arange(round(starts[-1]) + 200)
        exposure = np.searchsorted(starts, samples, "right") - 1
        elapsed = np.where(exposure < 0, np.inf, samples - starts[exposure])
        pulses = 3.3 * ((elapsed < period / 2) & ~np.isin(exposure, missing_edges)) + RNG.normal(
            0, 0.02, len(samples)
        )
        return np.column_stack([samples / 1e3, np.where(elapsed < period, READINGS[exposure], 0), pulses])

    @staticmethod
    def import_trace(trace, directory):
        return solopix.import_run(
            trace=trace, sync_column=2, patterns="hadamard", size=8, pairs=True, out=directory
        )

    @pytest.mark.parametrize(
        "fault", [{}, {"missing_edges": [40]}, {"missing_edges": [7, 8, 90]}, {"pause_index": 50}], ids=str
    )
    def test_locatable_missing_edges_are_restored(self, tmp_path, fault):
        run = self.import_trace(self.generate_trace(**fault), tmp_path / "run")
        assert run.header.imported.restored_edges == len(fault.get("missing_edges", []))
        assert reconstruct_image(run) == EXPECTED

    @pytest.mark.parametrize(
        "fault",
        [
            {"missing_edges": [0]},
            {"missing_edges": [127]},
            {"missing_edges": [9], "pause_index": 50},
            {"missing_edges": [0, 127], "pause_index": 50},
        ],
        ids=str,
    )
    def test_unlocatable_missing_edge_is_rejected(self, tmp_path, fault):
        with pytest.raises(solopix.SolopixError, match="edges cannot be located"):
            self.import_trace(self.generate_trace(**fault), tmp_path / "run")
        assert not (tmp_path / "run").exists()

    def test_sync_glitch_is_rejected(self, tmp_path):
        trace = self.generate_trace(missing_edges=[100])
        trace[114:116, 2] = 3.3
        with pytest.raises(solopix.SolopixError, match="glitch"):
            self.import_trace(trace, tmp_path / "run")

    @pytest.mark.parametrize("is_transposed", [False, True])
    def test_chunked_reading_gives_the_same_image(self, tmp_path, monkeypatch, is_transposed):
        monkeypatch.setattr(trace_reader, "_CHUNK_SAMPLES", 97)
        monkeypatch.setattr(trace_reader, "_OVERLAP_SAMPLES", 8)
        trace = self.generate_trace(missing_edges=[40]) * [1, 1, -1]
        np.save(tmp_path / "trace.npy", trace.T if is_transposed else trace)
        assert reconstruct_image(self.import_trace(tmp_path / "trace.npy", tmp_path / "run")) == EXPECTED

    def test_column_indices_include_text_columns(self, tmp_path):
        rows = (
            f"10:00:{time:06.3f};{light};{sync};21.5" for time, light, sync in self.generate_trace().tolist()
        )
        path = tmp_path / "scope.csv"
        path.write_text("\n".join(["Uhr;PD;Sync;T", *rows]).replace(".", ","))
        run = solopix.import_run(
            trace=path, sync_column=2, columns="PD", patterns="hadamard", pairs=True, out=tmp_path / "run"
        )
        assert reconstruct_image(run) == EXPECTED
