"""Terminal output. Results go to stdout; progress, warnings, errors and prompts go to stderr."""

import logging
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING

from ...common.errors import SolopixError
from .flag_names import format_flags

if TYPE_CHECKING:
    from ...acquisition.live import Progress
    from ...calibration.guide import Guide, Prompt
    from ..measurement.session import Session
    from ..runs.run import Run

_logger = logging.getLogger(__name__)


def print_result(message: object) -> None:
    """Print `message` to stdout, with its settings written as flags."""
    print(format_flags(str(message)), flush=True)


def print_status(message: str) -> None:
    """Print `message` to stderr as one line, and log it."""
    _logger.info("%s", message)
    _print_to_stderr(message)


def print_warning(message: str) -> None:
    """Print the warning `message` to stderr as one line, and log it."""
    _logger.warning("%s", message)
    _print_to_stderr(f"Warning: {message}")


def print_error(message: str) -> None:
    """Print the error `message` to stderr as one line. The caller logs the exception."""
    _print_to_stderr(f"Error: {message}")


def _print_to_stderr(message: str) -> None:
    print(format_flags(" ".join(message.splitlines())), file=sys.stderr)


@contextmanager
def show_progress_bar(label: str) -> Iterator[Callable[[int, int | None], None]]:
    """Yield a callback of (completed, total) that updates a progress bar, if stderr is a terminal."""
    if not sys.stderr.isatty():
        yield lambda completed, total: None
        return
    from rich import progress
    from rich.console import Console

    columns = (*progress.Progress.get_default_columns(), progress.MofNCompleteColumn())
    # Redirection writes stdout to the terminal, which is wrong if stdout is a pipe.
    with progress.Progress(
        *columns, console=Console(stderr=True), transient=True, redirect_stdout=sys.stdout.isatty()
    ) as progress_bar:
        task_id = progress_bar.add_task(label, total=None)
        yield lambda completed, total: progress_bar.update(task_id, completed=completed, total=total)


@contextmanager
def _show_run_progress(label: str) -> Iterator[Callable[[Progress], None]]:
    """Yield a callback that updates a progress bar, and prints each new warning and the first wait."""
    printed_warnings: set[str] = set()
    wait_reported = False
    with show_progress_bar(label) as update_progress_bar:

        def show_progress(progress: Progress) -> None:
            nonlocal wait_reported
            update_progress_bar(progress.measured, progress.total)
            if progress.waiting and not wait_reported:
                wait_reported = True
                print_status(progress.waiting)
            for warning in progress.warnings:
                if warning not in printed_warnings:
                    printed_warnings.add(warning)
                    print_warning(warning)

        yield show_progress


@contextmanager
def interrupt_on_signals() -> Iterator[None]:
    """Raise `KeyboardInterrupt` on SIGTERM, SIGHUP and SIGBREAK, unless ignored, as under `nohup`."""
    is_main_thread = threading.current_thread() is threading.main_thread()
    signal_names = ("SIGTERM", "SIGHUP", "SIGBREAK") if is_main_thread else ()
    with ExitStack() as cleanup:
        for signal_number in (getattr(signal, name) for name in signal_names if hasattr(signal, name)):
            if signal.getsignal(signal_number) == signal.SIG_DFL:
                previous_handler = signal.signal(signal_number, signal.default_int_handler)
                cleanup.callback(signal.signal, signal_number, previous_handler)
        yield


def wait_with_progress(session: Session, label: str, collection_guide: Guide | None = None) -> Run:
    """Show the progress of `session` until it ends or Ctrl+C stops it, and return its run.

    If the session collects training data, `collection_guide` receives its learning curve.
    """
    from ..runs.run import Run

    try:
        with interrupt_on_signals(), _show_run_progress(label) as show_progress:
            if collection_guide is None:
                return session.wait(show_progress)
            from ..training.collect import wait_for_collection

            return wait_for_collection(session, collection_guide, show_progress)
    except KeyboardInterrupt:
        session.close()
        return Run(session.folder)
    except SolopixError as error:
        raise SolopixError(f"{error} The data so far is in {session.folder}.") from error


def create_terminal_guide(simulated: bool) -> Guide:
    """Return a guide that prompts on the terminal, if there is one. A `simulated` rig confirms by itself."""
    from ...calibration.guide import Guide

    def confirm_prompt(prompt: Prompt) -> bool:
        if simulated:
            print_status(f"{prompt} (simulated)")
            return True
        print_status(f"{prompt} Press Enter, or S and Enter to {'stop' if prompt.detail else 'skip'}.")
        return sys.stdin.readline().strip(" ").lower() in ("\n", "y\n")

    return Guide(confirm_prompt if simulated or sys.stdin.isatty() else None, print_status)
