"""The menu bar: every command's label, shortcut and tooltip."""

from dataclasses import dataclass

from PySide6.QtGui import QAction, QKeySequence
from PySide6.QtWidgets import QMainWindow

SETUP_TAB_TITLES = ("Rig", "Plan", "Queue", "Runs")
VIEWER_TAB_TITLES = ("Signals", "ROI analysis", "Quality", "Log")


@dataclass(frozen=True)
class _MenuItem:
    name: str
    label: str
    shortcut: str = ""
    tooltip: str = ""
    checkable: bool = False


_SEPARATOR = None
_MENUS: dict[str, list[_MenuItem | None]] = {
    "&File": [
        _MenuItem("open", "&Open run…", "Ctrl+O", "Display a stored run."),
        _MenuItem("find_run", "&Find run", "Ctrl+F", "Search the list of runs."),
        _MenuItem("import", "&Import…", "Ctrl+I", "Create a run from external data, or drop the file here."),
        _MenuItem("open_plan", "Open &plan…", tooltip="Load a plan file into the Plan tab."),
        _SEPARATOR,
        _MenuItem("export", "&Export run…", "Ctrl+E", "Export the displayed run for other programs."),
        _MenuItem("save_figure", "Save fi&gure…", "Ctrl+S", "Save the panes as a publication figure."),
        _MenuItem("save_video", "Save &video…", "Ctrl+Shift+S", "Save a pane's frames as a stack or GIF."),
        _MenuItem(
            "batch",
            "Reconstruct to fi&les…",
            tooltip="Reconstruct with any pattern order, calibration or averaging window.",
        ),
        _MenuItem("details", "Run &details…", "Ctrl+D", "Show the displayed run's metadata and warnings."),
        _SEPARATOR,
        _MenuItem("quit", "&Quit", "Ctrl+Q"),
    ],
    "&Measurement": [
        _MenuItem("start", "Start", "F5", "Acquire the plan on the rig."),
        _MenuItem("pause", "Pause", "F6", "Pause or continue the acquisition.", checkable=True),
        _MenuItem("stop", "Stop", "Shift+F5", "Stop the run or the queue. The data so far is kept."),
        _SEPARATOR,
        _MenuItem("enqueue", "Add plan to queue", "F7"),
        _MenuItem("start_queue", "Start queue", "Ctrl+F5"),
        _SEPARATOR,
        _MenuItem(
            "resume",
            "Resume run",
            tooltip="Acquire the displayed run's missing buckets, if the scene is unchanged.",
        ),
        _MenuItem("replay", "Replay", "Ctrl+R", "Replay the displayed run through the acquisition engine."),
        _MenuItem("demo", "Demo", tooltip="Image a steel digit on stone, on the simulated bench."),
    ],
    "&Rig": [
        _MenuItem("new_rig", "&New rig…"),
        _MenuItem("edit_rig", "&Edit rig…"),
        _SEPARATOR,
        _MenuItem("align", "&Align…", "F8"),
        _MenuItem("check", "&Check…", "F9"),
        _MenuItem("calibrate", "Ca&librate…"),
    ],
    "&Tools": [
        _MenuItem("collect", "&Collect training data…", tooltip="Acquire known objects, or print cards."),
        _MenuItem("train", "&Train model…"),
        _SEPARATOR,
        _MenuItem("patterns", "Export &patterns…", tooltip="Save images for a vendor's own software."),
        _MenuItem("encode", "&Encrypt images…", tooltip="Simulate random-phase encoding."),
        _MenuItem("reproduce", "&Reproduce a published study…"),
    ],
    "&View": [
        _MenuItem("add_pane", "Add pane", "Ctrl+N", "Add a reconstruction. Drag its title to dock it."),
        _MenuItem("link_zoom", "&Link zoom", "Ctrl+L", checkable=True),
        _MenuItem("zoom_to_fit", "&Zoom to fit", "Ctrl+0", "Or double-click an image."),
        _SEPARATOR,
        _MenuItem("light_theme", "Light &theme", "Ctrl+T", checkable=True),
        _MenuItem("reset_layout", "&Reset layout"),
        _SEPARATOR,
        *(
            _MenuItem(f"tab{index}", title, f"Ctrl+{index + 1}")
            for index, title in enumerate(SETUP_TAB_TITLES + VIEWER_TAB_TITLES)
        ),
    ],
    "&Help": [
        _MenuItem("show_log_file", "Show &log file", tooltip="Open the log's directory, for a bug report."),
    ],
}


def build_menus(window: QMainWindow) -> dict[str, QAction]:
    """Fill the menu bar of `window`, and return the unconnected actions by name."""
    actions = {}
    for title, items in _MENUS.items():
        menu = window.menuBar().addMenu(title)
        menu.setToolTipsVisible(True)
        for item in items:
            if item is None:
                menu.addSeparator()
                continue
            action = menu.addAction(item.label)
            action.setShortcut(QKeySequence(item.shortcut))
            action.setCheckable(item.checkable)
            if item.tooltip:
                action.setToolTip(f"{item.tooltip} ({item.shortcut})" if item.shortcut else item.tooltip)
            actions[item.name] = action
    return actions
