"""The commands, end to end."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from solopix import open_run


def test_acquire_reconstruct_replay_and_info(solopix):
    solopix("acquire --size 8x16 --frames 2 --scene chart --notes 'µ-probe <b>' --fast --out run")
    summary = json.loads(solopix("info run --json").out)
    assert (summary["status"], summary["buckets"], summary["notes"]) == ("completed", 256, "µ-probe <b>")
    assert "PSNR" in solopix("reconstruct run --out frames.npy").out
    assert np.load("frames.npy").shape == (2, 8, 16)
    assert "identical" in solopix("replay run --out again").out
    solopix("reconstruct run again --method inverse --out both")
    assert np.array_equal(np.load("both/run.npy"), np.load("both/again.npy"))


def test_info_locates_damage_and_exits_with_1(solopix):
    solopix("acquire --size 8 --fast --out run")
    samples = bytearray(Path("run/samples.bin").read_bytes())
    samples[len(samples) // 2] ^= 1
    Path("run/samples.bin").write_bytes(samples)
    assert "damaged: samples.bin" in solopix("info run", 1).out
    assert json.loads(solopix("info run --json", 1).out)["damaged"]


def test_collect_keeps_the_data_and_exits_with_1_on_a_fault(solopix):
    output = solopix("collect --size 8 --images glyphs:20 --fault clipping --fast --out run", 1)
    assert "The run has a fault (clipping" in output.err
    # The 20 objects, and a white card before and after them.
    assert json.loads(solopix("info run --json").out)["frames"] == 22


def test_stored_warnings_name_flags_in_text_and_json_but_notes_are_verbatim(solopix):
    solopix("acquire --size 32 --order zigzag --scene chart --fast --out source")
    buckets = open_run("source").buckets[0].sum(axis=1)
    np.save("readings.npy", np.column_stack([buckets[0] + buckets, buckets[0] - buckets]).ravel() / 2)
    solopix(
        "import --buckets readings.npy --patterns hadamard --pairs --order natural --notes '`size`' --out run"
    )
    assert "--order zigzag" in solopix("reconstruct run --method inverse --out image.npy").err
    summary = json.loads(solopix("info run --json").out)
    assert "--order zigzag" in summary["warnings"][0]
    assert summary["notes"] == "`size`"


def test_flags_override_a_plan_file(solopix):
    Path("plan.toml").write_text('patterns = "fourier"\nsize = 8\nratio = 0.5\n', encoding="utf-8-sig")
    solopix("acquire --plan plan.toml --count 9 --fast --out run")
    summary = json.loads(solopix("info run --json").out)
    assert (summary["patterns"], summary["buckets"]) == ("fourier", 9)


@pytest.mark.parametrize(
    "training",
    [
        "lrcs --images glyphs:200 --like run",
        "lrcs --run cards",
        "wang --images glyphs:300 --like run --steps 300",
        "iunet --images glyphs:50 --like run --steps 3 --batch 2",
    ],
)
def test_a_trained_model_reconstructs(solopix, training):
    plan = "--patterns random-binary --size 16 --count 100 --fast"
    solopix(f"acquire {plan} --scene glyph:5 --materials steel,stone --out run")
    if "cards" in training:
        solopix(f"collect {plan} --images glyphs:80 --out cards")
    solopix(f"train {training} --out model.safetensors")
    solopix("reconstruct run --model model.safetensors --channel polarization --out image.npy")
    assert np.corrcoef(np.load("image.npy").ravel(), np.load("run/scene.npy")[0].ravel())[0, 1] > 0.85


def test_exported_patterns_and_their_readings_reconstruct_the_scene(solopix):
    solopix("patterns --patterns fourier --phase-steps 3 --size 8 --display 24x40 --out exported")
    exposures = np.stack([np.asarray(Image.open(path)) for path in sorted(Path("exported").glob("*.png"))])
    assert exposures.shape[1:] == (24, 40)
    assert not exposures[:, :, :8].any()
    scene = np.random.default_rng(0).random((8, 8))
    np.save("readings.npy", np.tensordot(exposures[:, ::3, 8:32:3] / 255, scene, 2))
    solopix("import --buckets readings.npy --plan exported/plan.toml --out run")
    solopix("reconstruct run --method orthonormal --out image.npy")
    assert np.load("image.npy") == pytest.approx(scene, abs=0.03)


def test_devices_lists_every_driver_with_or_without_its_library(solopix, monkeypatch):
    monkeypatch.setitem(sys.modules, "ALP4", None)
    listing = solopix("devices").out
    assert all(f"{name}:" in listing for name in ("screen", "alp", "dlpc900", "ni-daq", "serial", "ell14"))
    assert "pip install ALP4lib" in listing


INVALID_COMMANDS = [
    ("acquire --patterns hadamrd --out new", 2, "Did you mean 'hadamard'"),
    ("acquire --rig sim-dnd --out new", 2, "Did you mean 'sim-dmd'"),
    ("acquire --size 8 --count 65 --out new", 2, "1 to 64"),
    ("acquire --count 0 --out new", 2, "count is 0"),
    ("acquire --count many --out new", 2, "--count"),
    ("acquire --size 24 --out new", 2, "powers of two"),
    ("acquire --size 1024 --out new", 2, "8 to 512"),
    ("acquire --ratio nan --out new", 2, "ratio"),
    ("acquire --fault gremlins --out new", 2, "Unknown fault"),
    ("acquire --scene missing.png --out new", 1, "missing.png"),
    ("acquire --materials steel --out new", 2, "OBJECT,BACKGROUND"),
    ("acquire --exposure-s 1e-5 --out new", 2, "shortest"),
    ("acquire --fast --out run", 1, "already exists"),
    ("import --buckets nan.npy --patterns hadamard --out new", 1, "NaN"),
    ("import --buckets short.npy --patterns hadamard --size 8 --out new", 1, "does not match"),
    ("import --buckets short.npy --out run", 1, "already exists"),
    ("import --buckets absent.npy --out new", 1, "no file"),
    ("reconstruct run --method magic --out new.png", 2, "Unknown method"),
    ("reconstruct run --channel red --out new.png", 2, "Unknown channel"),
    ("reconstruct run --count 65 --out new.png", 2, "1 to 64"),
    ("reconstruct run --method lrcs --out new.png", 2, "needs a model"),
    ("reconstruct run --model other.safetensors --out new.png", 1, "trained for other patterns"),
    ("reconstruct run --model short.npy --out new.png", 1, "not a solopix model"),
    ("reconstruct run --out short.npy", 1, "already exists"),
    ("reconstruct run --out new.jpg", 2, "file type"),
    ("reconstruct nowhere --out new.png", 1, "not a run"),
    ("replay run --speed 0", 2, "speed"),
    ("train tv --images glyphs --out new", 2, "needs no training"),
    ("train lrcs --images nan.npy --like run --out new", 1, "NaN"),
    ("train lrcs --images minst --like run --out new", 2, "Did you mean 'mnist'"),
    ("train lrcs --images glyphs:0 --like run --out new", 2, "COUNT"),
    ("train lrcs --run run --out new", 1, "not a training run"),
    ("train clr --images glyphs:9 --like run --out new", 1, "needs the field's phase"),
    ("train wang --images glyphs:9 --out new", 2, "learns from buckets"),
    ("collect --objects 0 --out new", 2, "objects is 0"),
    ("collect --model short.npy --out new", 1, "already exists"),
    ("cards --width-mm 500 --out new.pdf", 2, "fit on a page"),
    ("encode --images glyphs:3 --masks 4 --out new.npy", 2, "2 to 3"),
    ("reproduce table9", 2, "Unknown study"),
    ("reproduce table5 --out run", 1, "already exists"),
    ("frobnicate", 2, "frobnicate"),
]


def test_invalid_input_prints_one_error_line_and_changes_no_file(solopix, subtests):
    solopix("acquire --size 8 --fast --out run")
    solopix("acquire --size 8 --order natural --fast --out other")
    solopix("train lrcs --images glyphs:40 --like other --out other.safetensors")
    np.save("nan.npy", np.r_[np.ones(63), np.nan])
    np.save("short.npy", np.ones(60))

    def read_files():
        return {path: path.read_bytes() if path.is_file() else None for path in Path().rglob("*")}

    expected_files = read_files()
    for line, status, cause in INVALID_COMMANDS:
        with subtests.test(line):
            message = solopix(line, status).err
            assert cause in message
            assert message.count("\n") == 1
            assert read_files() == expected_files


@pytest.mark.skipif(sys.platform != "linux", reason="other systems always have a screen")
def test_missing_screen_error_names_the_headless_commands():
    screen_variables = ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM")
    environment = {name: value for name, value in os.environ.items() if name not in screen_variables}
    result = subprocess.run(
        [sys.executable, "-m", "solopix"], env=environment, capture_output=True, text=True
    )
    assert result.returncode == 1
    assert "no screen" in result.stderr
    assert "solopix acquire" in result.stderr
    assert "Traceback" not in result.stderr


@pytest.mark.parametrize(
    ("command_line", "expected_word"), [("--help", "Commands:"), ("info run", "completed")]
)
def test_help_and_info_load_no_heavy_library(solopix, command_line, expected_word):
    solopix("acquire --size 8 --fast --out run")
    script = (
        "import sys; from solopix.app.cli.main import run_command; "
        "run_command(sys.argv[1:]); print(*sys.modules)"
    )
    words = subprocess.check_output([sys.executable, "-c", script, *command_line.split()], text=True).split()
    heavy_libraries = {"torch", "PySide6", "numba", "scipy", "matplotlib", "skimage", "h5py", "distributed"}
    assert expected_word in words
    assert not heavy_libraries & set(words)
