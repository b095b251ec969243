"""Write a diagnostic report as a self-contained HTML page."""

import io
from html import escape
from pathlib import Path

from ...common.directories import make_timestamped_path
from ...common.filesystem import check_path_unused, write_atomically
from ..io.plots import draw_plots
from .check import DiagnosticReport

_STYLE = (
    "body{font:14px/1.4 sans-serif;max-width:62em;margin:1.5em auto;padding:0 1em} "
    "svg{width:100%;height:auto}"
    "td,th{text-align:left;vertical-align:top;padding:.3em .8em .3em 0;border-bottom:1px solid #ccc}"
    "td:first-child{color:#b02a1a;font-weight:bold;white-space:nowrap} h1{font-size:1.4em}"
)


def write_report(report: DiagnosticReport, path: str | Path | None = None) -> Path:
    """Write the result of `check` as an HTML page with embedded plots, and return its path.

    `path` must not exist. By default it is a new file in the runs directory.
    """
    path = make_timestamped_path("check", ".html") if path is None else Path(path)
    check_path_unused(path)
    rows = "".join(
        f"<tr><td>{escape(fault.name)}</td><td>{escape(fault.evidence)}</td>"
        f"<td>{escape(fault.remedy)}</td></tr>"
        for fault in report.faults
    )
    table = f"<table><tr><th>Fault</th><th>Evidence</th><th>Remedy</th></tr>{rows}</table>" if rows else ""
    notes = "".join(f"<li>{escape(note)}</li>" for note in report.format_notes())
    page = (
        '<!doctype html><html lang="en"><meta charset="utf-8"><title>Rig check</title>'
        f"<style>{_STYLE}</style>"
        f"<h1>{escape(report.format_verdict())}</h1><p>Rig check of {report.date}</p>"
        f"{table}<ul>{notes}</ul>{_render_svg(report)}</html>"
    )
    with write_atomically(path) as file:
        file.write(page.encode())
    return path


def _render_svg(report: DiagnosticReport) -> str:
    """Return the report's plots as an <svg> element, without the XML prolog."""
    buffer = io.StringIO()
    draw_plots(report.plots).savefig(buffer, format="svg")
    document = buffer.getvalue()
    return document[document.index("<svg") :]
