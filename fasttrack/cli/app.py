"""The `fasttrack` entry point: finds the command, runs it, and turns errors into one line."""

from __future__ import annotations

import importlib
import io
import os
import signal
import stat
import sys
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

import typer

from fasttrack.cli.wildcards import expand_wildcards
from fasttrack.core.errors import USER_ERRORS
from fasttrack.core.interrupts import HANG_UP

COMMANDS = {
    "demo": "Run detect on a sample clip.",
    "detect": "Find, label and follow every object in videos.",
    "scene": "Write a page for drawing lines, zones and ground points.",
    "count": "Count saved results, and write a report.",
    "link": "Give ids to saved detections.",
    "track": "Follow boxes that you give through a video.",
    "match": "Find a template in an image.",
    "evaluate": "Score a tracker or detector on a labelled dataset.",
    "train": "Train one of the learned parts.",
    "turing": "Run the Visual Turing Test for trackers.",
    "info": "Show the version, CPU and models, or describe a video.",
}


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command line and return its exit status."""
    words = [str(word) for word in (sys.argv[1:] if argv is None else argv)]
    if argv is None and sys.platform == "win32":
        words = expand_wildcards(words)
    if words == ["--version"]:
        from fasttrack import __version__

        print(f"fasttrack {__version__}")
        return 0
    if isinstance(
        sys.stdout, io.TextIOWrapper
    ):  # A name that cannot be printed must not end a run.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app = _build("fasttrack.cli", COMMANDS, words, "Fast visual tracking on CPUs.")
        with _terminate_as_interrupt():
            app(words, prog_name="fasttrack")
    except SystemExit as stop:
        return int(stop.code or 0)
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except USER_ERRORS as error:
        if os.environ.get("FASTTRACK_DEBUG"):
            raise
        print(f"error: {' '.join(str(error).splitlines())}", file=sys.stderr)
        return 1
    return 0


def _build(
    package: str, commands: Mapping[str, str], words: Sequence[str], summary: str
) -> typer.Typer:
    """A group in which only the command being run is imported; the rest are lines of help."""
    app = typer.Typer(
        help=summary,
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    for name, line in commands.items():
        if name not in words[:2] or next(word for word in words if word != "--") != name:
            app.command(name, help=line)(lambda: None)
            continue
        module = importlib.import_module(f"{package}.{name}")
        if hasattr(module, "COMMANDS"):
            rest = words[words.index(name) + 1 :]
            app.add_typer(_build(module.__name__, module.COMMANDS, rest, line), name=name)
        elif isinstance(command := getattr(module, name), typer.Typer):
            app.add_typer(command, name=name)
        else:
            app.command(name)(command)
    return app


@contextmanager
def _terminate_as_interrupt() -> Iterator[None]:
    """Let `kill`, and a terminal that is closed, close the outputs as Ctrl-C does."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    on_hang_up = signal.getsignal(HANG_UP)
    if on_hang_up != signal.SIG_IGN:  # As under nohup, whose user wants the run to go on.
        signal.signal(HANG_UP, _hang_up)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous)
        signal.signal(HANG_UP, on_hang_up)


def _hang_up(*_: object) -> None:
    """The signal may come twice, and printing to the terminal that is gone would fail."""
    signal.signal(HANG_UP, signal.SIG_IGN)
    for descriptor in (1, 2):
        if stat.S_ISCHR(os.fstat(descriptor).st_mode):
            os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
    raise KeyboardInterrupt
