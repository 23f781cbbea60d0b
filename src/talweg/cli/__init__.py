"""The `talweg` command. Each subcommand imports what it needs only when it runs."""

import atexit
import gc
import io
import os
import sys
from typing import Annotated

import typer

from talweg import __version__
from talweg.cli.commands import Fit, Minimize, Predict
from talweg.cli.output import BAD_INPUT, printable


def _run(given: Minimize | Fit | Predict, version: bool) -> None:
    if isinstance(given, Minimize):
        from talweg.cli import minimize

        raise typer.Exit(minimize.run(given))
    if isinstance(given, Fit):
        from talweg.cli import fit

        raise typer.Exit(fit.run(given))
    from talweg.cli import predict

    predict.run(given)


app = typer.Typer(
    no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, result_callback=_run
)
# An expression may start with a minus sign, and so look like an option.
app.command(context_settings={"ignore_unknown_options": True})(Minimize)
app.command()(Fit)
app.command()(Predict)


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"talweg {__version__}")
        raise typer.Exit


@app.callback()
def _talweg(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Minimise an expression, or fit a model to a table and predict with it."""


def main(arguments: list[str] | None = None) -> None:
    """Run the command and exit. Bad input ends in one message, and exit status 2."""
    if arguments is None:  # The process is ours, and spends a tenth of a short run collecting.
        gc.set_threshold(200_000)
        atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(arguments, prog_name="talweg")
    except (ValueError, OSError, MemoryError) as error:
        message = str(error) or "there is not enough memory."
        if isinstance(error, OSError) and error.filename and error.errno:
            message = f"{error.filename}: {os.strerror(error.errno)}."
        print("error:", "\n".join(map(printable, message.split("\n"))), file=sys.stderr)
        sys.exit(BAD_INPUT)
