"""The window state that persists between launches: layout, theme, panes, rig and plan."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from PySide6.QtCore import QByteArray
from PySide6.QtWidgets import QMainWindow, QSplitter

from ...acquisition.plan import migrate_plan_values
from ...common.channels import migrate_channel_name
from ...common.directories import get_rigs_directory
from ...common.filesystem import write_atomically
from ...sim_hardware.registry import BUILT_IN_RIGS
from .workspace import Workspace

# Version 1 has no such key. In it "dolp" is S1/S0 and "degree" is the degree of linear polarization.
_FORMAT_VERSION = 2


def load_state() -> dict[str, Any]:
    """Return the saved state, or an empty one if the file is missing or invalid."""
    with suppress(OSError, ValueError, TypeError):
        return _migrate_state(dict(json.loads(_get_state_path().read_bytes())))
    return {}


def save_state(workspace: Workspace) -> None:
    """Write the state of `workspace` to the state file. A failure to write is ignored."""
    pane_area = workspace.viewer.pane_area
    state = {
        "format_version": _FORMAT_VERSION,
        "geometry": _encode_bytes(workspace.saveGeometry()),
        **{key: _encode_bytes(widget.saveState()) for key, widget in _get_layout_widgets(workspace).items()},
        "light": workspace.commands["light_theme"].isChecked(),
        "linked": pane_area.zoom_linked,
        "panes": [pane.selector.get_requested_selection() for pane in pane_area.panes],
        "rig": workspace.rig_panel.source,
        "bench": workspace.rig_panel.scene_form.get_values(),
        # A stale specimen name would mislabel the next launch's runs.
        "plan": workspace.plan_panel.form.get_values() | {"specimen": "", "notes": ""},
        "runs": str(workspace.browser.root_directory),
    }
    with suppress(OSError), write_atomically(_get_state_path()) as file:
        file.write(json.dumps(state, indent=1).encode())


def restore_state(workspace: Workspace, state: dict[str, Any]) -> None:
    """Apply `state` to `workspace`, up to the first invalid entry."""
    with suppress(KeyError, TypeError, ValueError, AttributeError):
        workspace.viewer.pane_area.set_panes(map(tuple, state["panes"]))  # pyright: ignore[reportArgumentType]
        workspace.restoreGeometry(_decode_bytes(state["geometry"]))
        for key, widget in _get_layout_widgets(workspace).items():
            widget.restoreState(_decode_bytes(state[key]))
        workspace.commands["link_zoom"].setChecked(state["linked"])
        rig_source = state["rig"]
        if rig_source in BUILT_IN_RIGS:
            workspace.rig_panel.select_rig(rig_source)
            workspace.rig_panel.scene_form.set_values(state["bench"])
        elif Path(rig_source).is_file():
            workspace.rig_panel.select_rig(rig_source)
        else:
            workspace.show_error(
                f"The rig file {rig_source} no longer exists, so the bench is simulated. Select a rig."
            )
        workspace.plan_panel.show_plan(state["plan"])
        if Path(state["runs"]).is_dir():
            workspace.browser.root_directory = Path(state["runs"])


def _migrate_state(state: dict[str, Any]) -> dict[str, Any]:
    if "format_version" not in state:
        for pane in state.get("panes", ()):
            pane[1:2] = map(migrate_channel_name, pane[1:2])
        if "plan" in state:
            state["plan"] = migrate_plan_values(dict(state["plan"]))
    return state


def _get_layout_widgets(workspace: Workspace) -> dict[str, QSplitter | QMainWindow]:
    """Return the widgets whose layout Qt serializes, by their key in the state file."""
    return {"side": workspace.splitter, "top": workspace.viewer.splitter, "docks": workspace.viewer.pane_area}


def _encode_bytes(data: QByteArray) -> str:
    return bytes(data.toBase64().data()).decode()


def _decode_bytes(text: str) -> QByteArray:
    return QByteArray.fromBase64(text.encode())


def _get_state_path() -> Path:
    return get_rigs_directory() / "window.json"
