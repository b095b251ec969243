"""The coherent methods and `reproduce`, from the command line."""

from pathlib import Path

import numpy as np
import pytest

import solopix as api
from solopix.app.studies import regression_cells


@pytest.mark.parametrize(
    ("method", "flags", "min_correlation"),
    [("clr", "", 0.98), ("clr", "--masks 2", 0.98), ("decnet", "", 0.75), ("decnet", "--intensity", 0.6)],
)
def test_ciphertexts_are_imported_and_decrypted(solopix, method, flags, min_correlation):
    np.save("plaintexts.npy", plaintexts := api.load_images("glyphs:4", (16, 16), seed=9))
    solopix(f"encode --images glyphs:300 --size 16 {flags} --out training.npy")
    solopix(f"encode --images plaintexts.npy {flags} --out ciphertexts.npy")
    # A camera stores each ciphertext as an image.
    np.save("ciphertexts.npy", np.load("ciphertexts.npy").reshape(4, 16, 16))
    solopix(f"train {method} --images glyphs:300 --size 16 --buckets training.npy --steps 200 --out model")
    solopix("import --buckets ciphertexts.npy --out run")
    solopix("reconstruct run --model model --out decrypted.npy")
    assert np.corrcoef(np.load("decrypted.npy").ravel(), plaintexts.ravel())[0, 1] > min_correlation
    np.save(
        "other.npy",
        np.load("ciphertexts.npy") * 1j if flags == "--intensity" else np.abs(np.load("ciphertexts.npy")),
    )
    solopix("import --buckets other.npy --out other")
    expected = "phase" if method == "clr" else "learned from"
    assert expected in solopix("reconstruct other --model model --out x.npy", 1).err


def test_reproduce_resumes_after_interruption(solopix, data, monkeypatch):
    def interrupt_after_first_cell(done, total):
        if done:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        api.reproduce("table5", "out", data=data, quick=True, report=interrupt_after_first_cell)
    assert len(list(Path("out/cells").glob("*.npz"))) == 1
    calls = []
    evaluate_cell = regression_cells.evaluate_on_simulated_buckets

    def record_call(**arguments):
        calls.append(arguments)
        return evaluate_cell(**arguments)

    monkeypatch.setattr(regression_cells, "evaluate_on_simulated_buckets", record_call)
    page = solopix(f"reproduce table5 --quick --data '{data}' --out out").out
    assert len(calls) == 3
    assert "| 200 | 15.54 / " in page
    assert "Quick mode" in page
    assert Path("out/table5.png").is_file()


def test_lrcs_trained_on_simulated_buckets_reconstructs_cards_measured_in_volts(data, tmp_path):
    result = regression_cells.evaluate_on_acquired_cards(
        "lrcs", 200, 410, str(data), None, 8, tmp_path / "checkpoint"
    )
    assert result.metrics["least_correlation"] > 0.9
