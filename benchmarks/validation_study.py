"""How often import validation repairs a faulty recording, and how often it alters a clean one.

Usage: python benchmarks/validation_study.py PHOTOS {faulty,clean,time} [--first SEED] [--count N]

PHOTOS is a directory or an array file of photographs. Every recording is simulated.
"""

import argparse
import tempfile
import time
import warnings
from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np

import solopix
from solopix.acquisition.importers.buckets import read_buckets
from solopix.acquisition.importers.options import ImportOptions
from solopix.calibration.import_validation import validate_recording
from solopix.patterns.families import PATTERN_FAMILIES
from solopix.reconstruction.validation.settings import ValidationSettings

# Of the mean reading for a half-lit pattern, as on the simulated bench. Dim scenes have ten times as much.
NOISE = 3e-4
# A raster scan has its own amplifier gain, so its noise is relative to one pixel.
RASTER_NOISE = 5e-3
# An image that correlates less with that of the clean import is wrong.
RIGHT_CORRELATION = 0.98
TRANSFORMS = ("hadamard", "fourier", "haar", "raster")


@dataclass(frozen=True)
class Case:
    """A scene, its readings, and the arguments that import them."""

    scene: np.ndarray
    readings: np.ndarray
    arguments: dict
    labels: dict


@cache
def load_scenes(source: str, side: int) -> np.ndarray:
    """Return the images of `source` at `side` pixels square."""
    return solopix.load_images(source, (side, side))


def draw_grating(rng: np.random.Generator, side: int) -> np.ndarray:
    """Return a random fine grating or checkerboard."""
    rows, columns = np.mgrid[:side, :side]
    period = rng.choice([2, 3, 4, 8, rng.uniform(2, 6)])
    angle = rng.choice([0, np.pi / 2, np.pi / 4, rng.uniform(0, np.pi)])
    phase = 2 * np.pi * (rows * np.sin(angle) + columns * np.cos(angle) + 0.25) / period
    match rng.integers(3):
        case 0:
            return 0.5 + 0.5 * np.cos(phase)
        case 1:
            return (np.sin(phase) > 0).astype(float)
        case _:
            cell = rng.choice([1, 2, 3])
            return ((rows // cell + columns // cell) % 2).astype(float)


def draw_scene(rng: np.random.Generator, kind: str, photos: np.ndarray) -> np.ndarray:
    """Return a random scene of `kind`."""
    side = photos.shape[1]
    photo = photos[rng.integers(len(photos))].astype(float)
    targets = load_scenes(str(rng.choice(["glyphs:300", "shapes:300"])), side)
    target = targets[rng.integers(len(targets))].astype(float)
    if kind == "grating":
        grating = draw_grating(rng, side)
        return [grating, grating, grating * photo, (grating + photo) / 2][rng.integers(4)]
    if kind == "signed":
        other = photos[rng.integers(len(photos))]
        scene = [photo - photo.mean(), photo - other, target - photo / 2][rng.integers(3)]
        # A scene that is negative throughout is an inverted one, so each sign gets a tenth of the light.
        has_both_signs = abs(scene.sum()) < 0.8 * np.abs(scene).sum()
        return scene if has_both_signs else draw_scene(rng, kind, photos)
    return target if kind == "target" or (kind == "dim" and rng.random() < 0.5) else photo


@cache
def build_designed_stack(side: int) -> np.ndarray:
    """Return the designed patterns for a field of `side` pixels square."""
    return solopix.build_patterns(solopix.Plan(patterns="designed", size=side)).operator.stack


def draw_case(
    rng: np.random.Generator, photos: str, half: int, kinds: list[str], family: str, fault: str | None
) -> Case:
    """Return a clean recording that `fault` applies to, of a scene from one `half` of the photographs."""
    side = int(rng.choice([32, 64])) if family in TRANSFORMS else 32
    ratio = 1.0 if fault == "axis" or rng.random() < 0.25 else rng.uniform(0.1, 1)
    count = round(ratio * side**2)
    kind = str(rng.choice(kinds))
    scene = draw_scene(rng, kind, load_scenes(photos, side)[half::2])
    pairs = fault == "swapped-pairs" or (fault not in ("levels", "offset") and rng.random() < 0.5)
    orders = PATTERN_FAMILIES[family].orders
    order = str(rng.choice([name for name in orders if fault != "order" or name != "natural"]))

    if family in TRANSFORMS:
        operator = solopix.build_patterns(
            solopix.Plan(patterns=family, size=side, count=count, order=order)
        ).operator
        differences = operator.forward(scene)
        total = np.full(count, scene.sum())
        if family == "haar":
            shown = solopix.build_patterns(solopix.Plan(patterns=family, size=side, count=count, order=order))
            total = np.tensordot(shown.exposures() / np.float32(255), scene, 2).reshape(-1, 2).sum(axis=1)
        arguments = {"patterns": family, "size": side, "count": count, "order": order}
    else:
        if family == "designed":
            stack = build_designed_stack(side)[:count]
        else:
            plan = solopix.Plan(patterns=family, size=side, count=count, seed=int(rng.integers(2**30)))
            stack = solopix.build_patterns(plan).operator.stack
        matrix = stack.reshape(count, -1) / stack.max()
        total = np.full(count, scene.sum())
        differences = 2 * matrix @ scene.ravel() - total
        arguments = {"patterns": matrix, "size": side}
    readings = np.column_stack([total + differences, total - differences]) / 2
    noise = RASTER_NOISE * np.abs(scene).mean() if family == "raster" else NOISE * np.abs(scene).sum() / 2
    readings += rng.normal(0, noise * (10 if kind == "dim" else 1), readings.shape)
    if pairs:
        readings = readings.ravel()
    else:
        readings = readings[:, 0] - readings[:, 1] if PATTERN_FAMILIES[family].signed else readings[:, 0]
    labels = {
        "family": family,
        "scene": kind,
        "fault": fault,
        "order": order,
        "pairs": pairs,
        "count": count,
        "side": side,
    }
    return Case(scene, readings, arguments | {"pairs": pairs}, labels)


def list_faults(family: str) -> list[str]:
    """Return the faults that a recording of `family` can have."""
    faults = ["lag", "swapped-pairs", "polarity", "offset", "drift", "outliers", "overload"]
    faults.append("order" if family in TRANSFORMS else "axis")
    return [*faults, "levels"] if family == "hadamard" else faults


def add_fault(rng: np.random.Generator, case: Case) -> Case:
    """Return `case` with the fault that its labels name, at a random strength."""
    readings, arguments = case.readings.copy(), dict(case.arguments)
    is_bipolar = PATTERN_FAMILIES[case.labels["family"]].signed and not arguments["pairs"]
    light = case.scene.sum() / 2 if is_bipolar else np.abs(readings).mean()
    indices = rng.choice(len(readings), rng.integers(1, 4), replace=False)
    match case.labels["fault"]:
        case "order":
            del arguments["order"]
        case "axis":
            arguments["patterns"] = arguments["patterns"].T
        case "lag":
            lag = int(rng.choice([-3, -2, -1, 1, 2, 3]))
            readings = np.roll(readings, lag)
            # The surplus readings are of a dark display, or of the sequence running in a loop.
            if rng.random() < 0.5:
                readings[slice(lag) if lag > 0 else slice(lag, None)] = rng.normal(0, NOISE * light, abs(lag))
        case "swapped-pairs":
            readings = readings.reshape(-1, 2)[:, ::-1].ravel()
        case "polarity":
            readings = -readings
        case "levels":
            readings = (readings + case.scene.sum()) / 2
        case "offset":
            readings += rng.choice([-1, 1]) * rng.uniform(0.1, 1) * light
        case "drift":
            times = np.linspace(0, 1, len(readings))
            curve = [times, 1 - np.exp(-3 * times), np.sin(np.pi * times)][rng.integers(3)]
            drift = rng.choice([-1, 1]) * rng.uniform(0.02, 0.2) * curve
            readings = readings + 0.1 * light * drift if is_bipolar else readings * (1 + drift)
        case "outliers":
            if is_bipolar or rng.random() < 0.5:
                readings[indices] += (
                    rng.choice([-1, 1], len(indices)) * rng.uniform(0.5, 5, len(indices)) * light
                )
            else:
                readings[indices] = 0
        case "overload":
            readings[indices] = 9.9e37
    return replace(case, readings=readings, arguments=arguments)


def import_case(case: Case, directory: Path) -> solopix.Run | None:
    """Return the imported run, or None if the import is refused."""
    try:
        return solopix.import_run(case.readings, out=directory, **case.arguments)
    except solopix.SolopixError:
        return None


def reconstruct_run(run: solopix.Run) -> tuple[np.ndarray, bool]:
    """Return the default image, and whether it came with a warning."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        image = solopix.reconstruct(run)
    return image, any(issubclass(warning.category, solopix.RunWarning) for warning in caught)


def run_faulty_case(seed: int, photos: str, half: int, directory: Path) -> tuple[str, dict]:
    """Return the outcome and the labels of one faulty import."""
    rng = np.random.default_rng([seed, 0])
    family = str(rng.choice(list(PATTERN_FAMILIES)))
    case = draw_case(
        rng, photos, half, ["photo", "target", "dim"], family, str(rng.choice(list_faults(family)))
    )
    # The reference is the clean recording as given, so that a false correction cannot lower the bar.
    unvalidated = {
        "lag": 0,
        "offset": 0,
        "polarity": "positive",
        "correct_drift": False,
        "mask_outliers": False,
    }
    clean = solopix.import_run(case.readings, out=directory / "clean", **case.arguments, **unvalidated)
    faulty = import_case(add_fault(rng, case), directory / "faulty")
    if faulty is None:
        return "refused", case.labels
    reference = reconstruct_run(clean)[0]
    image, has_warning = reconstruct_run(faulty)
    loss_db = solopix.score(reference, case.scene).psnr_db - solopix.score(image, case.scene).psnr_db
    correlation = np.corrcoef(image.ravel(), reference.ravel())[0, 1]
    labels = case.labels | {"loss_db": round(loss_db, 1), "correlation": round(float(correlation), 3)}
    labels["report"] = [*faulty.header.imported.adjustments, *faulty.warnings]
    if loss_db <= 1:
        return "within 1 dB", labels
    outcome = "wrong" if correlation < RIGHT_CORRELATION else "right but over 1 dB lower"
    return f"{outcome}, {'with a' if has_warning else 'no'} warning", labels


def run_clean_case(seed: int, photos: str, half: int, directory: Path) -> tuple[str, dict]:
    """Return the outcome and the labels of one clean import."""
    rng = np.random.default_rng([seed, 1])
    kinds = ["photo", "target", "dim", "grating", "signed"]
    case = draw_case(rng, photos, half, kinds, str(rng.choice(list(PATTERN_FAMILIES))), None)
    if case.labels["order"] == "natural":
        case.arguments.pop("order", None)
    run = import_case(case, directory / "clean")
    if run is None:
        return "refused", case.labels
    labels = case.labels | {"report": [*run.header.imported.adjustments, *run.warnings]}
    if run.header.imported.adjustments:
        return "altered", labels
    return "unchanged, with a warning" if run.warnings else "unchanged", labels


def time_validation(photos: str) -> None:
    """Print the time that validation takes at 128x128."""
    scene = load_scenes(photos, 128)[0]
    for family, count in [
        *((name, 128**2) for name in TRANSFORMS),
        ("random-binary", 1638),
        ("random-binary", 8192),
    ]:
        settings = {"size": 128, "count": count}
        patterns = solopix.build_patterns(
            solopix.Plan(patterns=family, pairs=PATTERN_FAMILIES[family].signed, **settings)
        )
        buckets = patterns.operator.forward(scene)
        times_s = []
        for _ in range(3):
            recording = read_buckets(buckets, family, ImportOptions(), settings)
            start_s = time.perf_counter()
            validate_recording(recording, ValidationSettings(), [])
            times_s.append(time.perf_counter() - start_s)
        print(f"{family}, {count} patterns: first {times_s[0]:.3f} s, best {min(times_s):.3f} s")


def main() -> None:
    """Run one study and print its counts."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos")
    parser.add_argument("study", choices=["faulty", "clean", "time"])
    parser.add_argument(
        "--first", type=int, default=300_000, help="first seed; thresholds were set on lower seeds"
    )
    parser.add_argument("--count", type=int, default=1000)
    parser.add_argument("--seeds", type=int, nargs="+", help="in place of --first and --count")
    parser.add_argument("--verbose", action="store_true", help="list each case that is not a success")
    arguments = parser.parse_args()
    if arguments.study == "time":
        time_validation(arguments.photos)
        return
    run_case = run_faulty_case if arguments.study == "faulty" else run_clean_case
    outcomes = defaultdict(Counter)
    for seed in arguments.seeds or range(arguments.first, arguments.first + arguments.count):
        # The thresholds were set on the even-numbered photographs.
        half = int(seed >= 100_000)
        with tempfile.TemporaryDirectory() as directory:
            outcome, labels = run_case(seed, arguments.photos, half, Path(directory))
        for group in ("all", labels["family"], labels["scene"], labels["fault"] or "all clean"):
            outcomes[group][outcome] += 1
        if arguments.verbose and outcome not in ("within 1 dB", "unchanged"):
            print(seed, outcome, *labels.values(), flush=True)
    for group, counts in sorted(outcomes.items()):
        print(f"{group:<14}", dict(counts.most_common()))


if __name__ == "__main__":
    main()
