"""The `solopix` command. The exit status is 0 on success, 1 on failure and 2 on a usage error."""

import io
import logging
import os
import sys
import warnings
from collections.abc import Sequence
from importlib.metadata import version as get_installed_version
from typing import Annotated, NoReturn

import typer

from ...common.errors import SolopixError, UsageError, describe_memory_error
from ..execution.log_file import get_log_path, log_command, log_to_file
from . import (
    diagnostic_commands,
    io_commands,
    measurement_commands,
    run_commands,
    setup_commands,
    training_commands,
)
from .console import print_error, print_warning
from .flag_names import register_flags

_logger = logging.getLogger(__name__)

app = typer.Typer(add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)


@app.callback(invoke_without_command=True)
def handle_global_options(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    """Single-pixel (ghost) imaging. Without a command, open the window."""
    register_flags(context.command)
    if version:
        print(get_installed_version("solopix"))
        return
    log_command(context.obj or ())
    if context.invoked_subcommand is None:
        from ..window.launch import open_window

        open_window()


@app.command("demo")
def run_demo() -> None:
    """Open the window and run the demo.

    It images a steel digit on stone, on the simulated bench.
    """
    from ..window.launch import open_window

    open_window(demo=True)


app.command("acquire")(measurement_commands.acquire_run)
app.command("queue")(measurement_commands.acquire_queue)
app.command("reconstruct")(run_commands.reconstruct_runs)
app.command("resume")(measurement_commands.resume_run)
app.command("replay")(measurement_commands.replay_run)
app.command("import")(io_commands.import_data)
app.command("export")(io_commands.export_data)
app.command("train")(training_commands.train_model)
app.command("collect")(training_commands.collect_training_data)
app.command("cards")(training_commands.write_cards)
app.command("encode")(training_commands.encrypt_images)
app.command("reproduce")(training_commands.reproduce_study)
app.command("info")(run_commands.describe_run)
app.command("check")(diagnostic_commands.check_rig)
app.command("calibrate")(diagnostic_commands.calibrate_rig)
app.command("align")(diagnostic_commands.align_rig)
app.command("devices")(setup_commands.list_devices)
app.command("patterns")(setup_commands.write_patterns)


def run_command(arguments: Sequence[str]) -> int:
    """Run the command line `arguments`, without the program name, and return the exit status."""
    log_path = get_log_path()
    # "\b" stops Typer from wrapping the paragraph, which would split the path.
    app.info.epilog = f"\b\nLog file, to attach to a bug report:\n{log_path}"
    with log_to_file(log_path), warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: print_warning(str(message))
        try:
            return app(list(arguments), prog_name="solopix", standalone_mode=False, obj=arguments) or 0
        except (typer.TyperException, SolopixError, OSError, MemoryError) as error:
            _logger.exception("The command failed")
            print_error(_describe_error(error))
            return 2 if isinstance(error, typer.TyperException | UsageError) else 1


def _describe_error(error: Exception) -> str:
    if isinstance(error, typer.TyperException):
        return error.format_message()
    if isinstance(error, OSError) and error.filename:
        return f"{error.strerror}: {error.filename}"
    if isinstance(error, MemoryError):
        return describe_memory_error(error)
    return str(error)


def main() -> NoReturn:
    """Run the command in `sys.argv`, and exit with its status."""
    # Pydantic would otherwise read every installed package's metadata, which delays each command.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")
    for stream in (sys.stdout, sys.stderr):
        # A pipe on Windows cannot encode every character of a user's notes.
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    sys.exit(run_command(sys.argv[1:]))
