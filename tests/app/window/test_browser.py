"""Finding, comparing, importing and exporting runs."""

import shutil

import h5py
import numpy as np
import pytest
import tifffile
from PySide6.QtCore import Qt
from scipy.io import savemat

import solopix
from solopix.common.directories import get_runs_directory


@pytest.fixture
def runs(window, user):
    """Return two stored runs, listed in the Runs tab."""
    plans = [
        solopix.Plan(size=16, count=60, specimen="Coin"),
        solopix.Plan(size=16, count=200, specimen="Leaf"),
    ]
    runs = [
        solopix.acquire(plan, out=get_runs_directory() / "day 1" / f"run{index}", fast=True)
        for index, plan in enumerate(plans)
    ]
    user.configure_panes(("inverse", "polarization"))
    user.press_keys("Ctrl+F")
    user.wait_until(lambda: len(window.browser.model.listings) == 2)
    return runs


def test_runs_can_be_searched_annotated_and_opened(window, user, runs):
    browser = window.browser
    user.wait_until(
        lambda: all(browser.model.get_thumbnail(listing.info) for listing in browser.model.listings)
    )
    user.type_text(browser.search_edit, "coin day")
    assert [listing.directory for listing in browser.model.listings] == [runs[0].folder]
    user.click_row(browser.list_view, 0)
    user.type_text(browser.notes_edit, "=Scratched <i>rim</i>")
    user.type_text(browser.search_edit, "leaf")
    assert solopix.open_run(runs[0].folder).notes == "=Scratched <i>rim</i>"
    user.type_text(browser.search_edit, "scratched")
    user.wait_until(lambda: browser.model.listings)
    user.click_row(browser.list_view, 0)
    user.click(browser.copy_plan_button)
    assert window.plan_panel.get_plan() == runs[0].header.plan
    assert window.plan_panel.isVisible()
    user.click(browser.details_button)
    user.wait_until(lambda: "<i>rim</i>" in user.dialog.text_view.toPlainText())
    assert "Inverse patterns" in user.dialog.text_view.toPlainText()
    user.click(user.dialog.close_button)
    user.type_text(browser.specimen_edit, "Penny", press_return=True)
    user.wait_until(lambda: browser.model.listings[0].info.specimen == "Penny")
    user.click(browser.open_button)
    user.wait_for_images(60)


def test_runs_can_be_exported_compared_and_batch_reconstructed(window, user, runs, tmp_path):
    browser = window.browser
    user.click_row(browser.list_view, 0)
    user.click(browser.export_button)
    assert user.run_dialog_job().startswith("Saved")
    with h5py.File(runs[1].folder.with_suffix(".h5")) as file:
        assert np.array_equal(file["buckets"], runs[1].buckets)

    user.click_row(browser.list_view, 1, Qt.KeyboardModifier.ControlModifier)
    user.click(browser.compare_button)
    pane_area = user.dialog.pane_area
    table = user.dialog.table
    user.wait_until(lambda: [pane.result and pane.result.buckets for pane in pane_area.panes] == [200, 60])
    differing_settings = [table.verticalHeaderItem(row).text() for row in range(table.rowCount())]
    assert differing_settings == ["Count", "Specimen"]
    assert table.item(1, 1).text() == "Coin"
    user.click(user.dialog.close_button)

    user.click(browser.batch_button)
    user.fill_form(user.dialog.form, method="inverse", count=50)
    user.type_text(user.dialog.output_field.line_edit, tmp_path / "images")
    assert "2 image file(s)" in user.run_dialog_job()
    expected = solopix.reconstruct(runs[0], "inverse", count=50)
    assert tifffile.imread(tmp_path / "images" / "run0.tif") == pytest.approx(expected, rel=1e-5)


def test_rescan_reuses_unchanged_listings_and_lists_a_corrupt_run(window, user, runs):
    for index in range(300):
        shutil.copytree(
            runs[0].folder, get_runs_directory() / f"copy{index}", ignore=lambda *_: ["samples.bin"]
        )
    for name in ("header.json", "events.jsonl"):
        (get_runs_directory() / "copy7" / name).write_text("{", encoding="utf-8")
    browser = window.browser
    original_listings = list(browser.model.listings)
    user.reveal_widget(window.plan_panel)
    user.reveal_widget(browser)
    user.wait_until(lambda: browser.count_label.text() == "302 runs")
    assert all(
        any(original is listing for listing in browser.model.listings) for original in original_listings
    )
    user.type_text(browser.search_edit, "cannot be read")
    assert [listing.name for listing in browser.model.listings] == ["copy7"]


def test_dropped_data_file_is_previewed_and_imported(window, user, tmp_path):
    scene = np.zeros((8, 8))
    scene[2:5, 1:7] = 1
    patterns = np.random.default_rng(0).integers(0, 2, (100, 8, 8))
    savemat(tmp_path / "lab.mat", {"P": patterns, "y": np.tensordot(patterns, scene), "gain": 3.0})
    user.configure_panes(("inverse", "total"))
    user.drop_files(tmp_path / "lab.mat")
    dialog = user.dialog
    user.wait_until(lambda: "100 buckets" in dialog.summary_label.text())
    assert dialog.image_views["total"].image_item.image == pytest.approx(scene, abs=0.05)
    assert not get_runs_directory().exists()
    user.fill_form(dialog.plan_form, specimen="Slit")
    user.click(dialog.start_button)
    assert user.wait_for_images(100)[0] == pytest.approx(scene, abs=0.05)
    assert window.run.folder == get_runs_directory() / "lab"
    assert window.run.specimen == "Slit"


def test_ambiguous_decimal_mark_is_resolved_in_the_import_form(window, user, tmp_path):
    (tmp_path / "scan.csv").write_text("".join(f"{index % 7},5\n" for index in range(64)), encoding="utf-8")
    user.drop_files(tmp_path / "scan.csv")
    dialog = user.dialog
    user.wait_until(lambda: "decimal" in dialog.banner.text())
    user.fill_form(dialog.options_form, decimal="comma")
    user.select_item(dialog.patterns_selector.combo_box, "raster")
    user.wait_until(lambda: "The patterns are 8x8" in dialog.summary_label.text())
    assert dialog.bucket_plot.curves[0].getOriginalDataset()[1][:3].tolist() == [0.5, 1.5, 2.5]


def test_inferred_order_is_shown_in_the_preview_and_kept_in_the_log(window, user, tmp_path):
    run = solopix.acquire(
        solopix.Plan(size=32, order="zigzag"),
        solopix.load_rig().with_bench("chart"),
        tmp_path / "run",
        fast=True,
    )
    buckets = run.buckets[0].sum(axis=1)
    readings = np.column_stack([buckets[0] + buckets, buckets[0] - buckets]) / 2
    np.savetxt(tmp_path / "scan.txt", readings.ravel())
    user.configure_panes(("inverse", "total"))
    user.drop_files(tmp_path / "scan.txt")
    dialog = user.dialog
    user.select_item(dialog.patterns_selector.combo_box, "hadamard")
    user.click(dialog.options_form.editors["pairs"])
    user.wait_until(lambda: "The patterns are 32x32" in dialog.summary_label.text())
    inference = dialog.summary_label.text().splitlines()[1]
    assert inference.startswith("From the data:")
    assert "“Order” = zigzag" in inference
    user.click(dialog.start_button)
    user.wait_for_images(1024)
    assert window.run.header.plan.order == "zigzag"
    assert inference in window.viewer.log.toPlainText()
