"""Collecting training examples on a rig, and training LRCS on them."""

import re
from pathlib import Path

import numpy as np
import pytest

import solopix as api
from solopix import Guide, Plan
from solopix.acquisition.live import StopRequested
from solopix.sim_hardware.scatterer import SpeckleDiffuser

PLAN = Plan(patterns="random-binary", size=16, count=110)
SCATTER_RIG = api.load_rig("sim-scatter")
MOVED_SCATTER_RIG = SCATTER_RIG.changed(bench=SCATTER_RIG.bench.changed(scatterer_seed=1))


def compute_correlation(image, truth):
    return np.corrcoef(image.ravel(), truth.ravel())[0, 1]


def test_collect_reports_duration_and_learning_curve(solopix):
    stderr = solopix(
        "collect --rig sim-scatter --size 16 --patterns random-binary --count 110 --objects 80 --fast "
        "--out training --model model --plot learned.png"
    ).err
    errors = [float(error) for error in re.findall(r"held-out error ([\d.]+)%", stderr)]
    assert "take about" in stderr.splitlines()[0]
    assert len(errors) == 5
    assert errors[-1] < errors[0] / 2
    assert Path("learned.png").is_file()
    assert api.load_model("model").channel == "polarization"

    hidden = api.acquire(PLAN, SCATTER_RIG, "hidden", fast=True)
    truth = hidden.true_image("polarization")
    assert compute_correlation(api.reconstruct(hidden, model="model"), truth) > 0.9
    assert compute_correlation(api.reconstruct(hidden, channel="polarization"), truth) < 0.3
    api.acquire(PLAN, MOVED_SCATTER_RIG, "moved", fast=True)
    assert "no longer fit" in solopix("reconstruct moved --model model --out moved.png").err
    assert solopix("reconstruct hidden --model model --out hidden.png").err == ""


def test_imported_examples_give_a_learning_curve(solopix):
    images = api.load_images("glyphs:60", (16, 16))
    np.savez("examples.npz", images=images, buckets=api.build_patterns(PLAN).operator.forward(images))
    stderr = solopix(
        "train lrcs --images examples.npz:images --buckets examples.npz:buckets --plot a.svg --out m"
    ).err
    assert re.findall(r"(\d+) examples:", stderr) == ["10", "25", "50", "60"]
    assert Path("a.svg").is_file()


@pytest.mark.parametrize("rig_name", ["sim-dmd", "sim-projector"])
def test_estimated_duration_matches_rig_clock(tmp_path, rig_name):
    messages = []
    with api.Devices(api.load_rig(rig_name), fast=True) as devices:
        api.collect(
            "glyphs:20",
            PLAN.changed(count=150 if rig_name == "sim-dmd" else 19),
            devices,
            tmp_path / "training",
            guide=Guide(tell=messages.append),
        )
    minutes, seconds = map(int, re.search(r"(\d+) min (\d+) s", messages[0]).groups())
    assert 60 * minutes + seconds == pytest.approx(devices.clock.now(), rel=0.2)


def test_printed_cards_are_prompted_and_stopped_collection_resumes(tmp_path):
    prompts = []

    def answer_prompt(prompt):
        prompts.append(prompt.detail)
        return prompt.detail != "card 28" or "card 28" in prompts[:-1]

    run = api.collect(
        "glyphs:30",
        PLAN,
        SCATTER_RIG,
        tmp_path / "training",
        by_hand=True,
        guide=Guide(answer_prompt),
        fast=True,
    )
    assert run.status == "stopped"
    assert run.frame_count == 29
    assert prompts[1:4] == ["the white card", "card 1", "card 2"]
    assert prompts[27] == "the white card"
    with pytest.raises(api.UsageError, match="someone to answer"):
        api.resume(run, fast=True)
    run = api.resume(run, guide=Guide(answer_prompt), fast=True)
    assert prompts[-5:] == ["the white card", "card 28", "card 29", "card 30", "the white card"]
    assert run.status == "completed"
    assert api.train("lrcs", run=run).details["pairs"] == 30


def test_collection_on_projector_without_sync_line_is_verified(tmp_path):
    rig = api.load_rig("sim-projector").with_bench("white")
    run = api.collect("glyphs:4", PLAN.changed(count=38), rig, tmp_path / "training", fast=True)
    assert run.summary()["verified"]


def test_declining_to_begin_writes_nothing(tmp_path):
    with pytest.raises(api.SolopixError, match="Nothing was collected"):
        api.collect(plan=PLAN, out=tmp_path / "training", guide=Guide(ask=lambda prompt: False))
    assert not any(tmp_path.iterdir())


def test_moved_diffuser_ends_collection(tmp_path):
    with api.Devices(SCATTER_RIG, fast=True) as devices:

        def answer_prompt(prompt):
            if prompt.detail == "card 40":
                devices.bench.optics._speckle = SpeckleDiffuser(1)
            return True

        with pytest.raises(api.SolopixError, match="has moved"):
            api.collect(
                "glyphs:90", PLAN, devices, tmp_path / "training", by_hand=True, guide=Guide(answer_prompt)
            )
    with pytest.warns(api.RunWarning, match="the rig moved"):
        assert api.train("lrcs", run=tmp_path / "training").details["pairs"] == 25


def test_object_without_contrast_ends_collection_after_first_frame(tmp_path):
    with pytest.raises(api.SolopixError, match="glowing screen"):
        api.collect(
            plan=PLAN,
            rig=SCATTER_RIG.with_bench(materials="stone,stone"),
            out=tmp_path / "training",
            fast=True,
        )
    assert api.open_run(tmp_path / "training").frame_count == 2


def test_white_reference_corrects_lamp_drift(tmp_path):
    errors = []
    for drift in (0, 0.15):
        rig = SCATTER_RIG.changed(bench=SCATTER_RIG.bench.changed(drift_per_minute=drift))
        run = api.collect(
            "glyphs:150", PLAN.changed(size=8, warm_up_s=0), rig, tmp_path / str(drift), fast=True
        )
        errors.append(api.train("lrcs", run=run).details["held_out_error"])
    assert errors[1] < 1.3 * errors[0]


def test_cards_pdf_contains_every_card(solopix):
    assert "2 page(s)" in solopix("cards --objects 20 --out cards.pdf").out
    assert Path("cards.pdf").read_bytes().count(b"/Subtype /Image") == 21


def test_window_collects_and_reconstructs_behind_diffuser(window, user):
    for pane in [
        pane for pane in window.viewer.pane_area.panes if pane.selector.method_combo.currentData() != "lrcs"
    ]:
        user.click(pane.remove_button)
    (pane,) = window.viewer.pane_area.panes
    user.select_item(window.rig_panel.rig_combo, "sim-scatter")
    window.plan_panel.form.set_values(Plan(patterns="random-binary", size=32, count=410))
    user.click(window.rig_panel.collect_button)
    dialog = user.dialog
    user.click(dialog.start_button)
    user.wait_until(dialog.confirm_button.isVisible)
    assert "200 objects" in dialog.message_label.text()
    assert "take about" in dialog.message_label.text()
    user.click(dialog.confirm_button)
    user.wait_until(dialog.start_button.isEnabled)
    assert list(dialog.plot_grid.plots) == ["Held-out error", "Effective rank", "Learned patterns"]
    user.click(dialog.close_button)

    def acquire_and_reconstruct():
        user.acquire_run()
        user.wait_for_images(410)

    acquire_and_reconstruct()
    assert compute_correlation(pane.view.image_item.image, window.run.true_image("polarization")) > 0.9
    assert not pane.warning_banner.isVisible()
    moved_rig_path = window.run.folder.parent / "moved.toml"
    MOVED_SCATTER_RIG.to_toml(moved_rig_path)
    user.drop_files(moved_rig_path)
    acquire_and_reconstruct()
    assert pane.warning_banner.isVisible()
    assert "has moved" in pane.warning_banner.text()


def test_cancelled_collection_keeps_examples(tmp_path):
    messages = []

    def check_cancelled():
        if any("25 examples" in message for message in messages):
            raise StopRequested

    run = api.collect(
        "glyphs:2000",
        PLAN,
        SCATTER_RIG,
        tmp_path / "training",
        guide=Guide(tell=messages.append, tick=check_cancelled),
        fast=True,
    )
    assert run.status == "stopped"
    assert 25 < run.frame_count < 2000
