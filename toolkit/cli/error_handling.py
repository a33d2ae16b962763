"""Running a command: how it ends, and what it says when it fails."""

from __future__ import annotations

import enum
import io
import os
import re
import sys
import traceback
import types
import warnings
from collections.abc import Sequence
from typing import Any

import click

from ..features.connectors.features_dict import UnknownFeatureError
from ..records.errors import Error, ExistsError, MissingExtraError, NotFoundError, UsageError
from ..records.io.storage_failures import storage_failure
from .terminal import say


class Exit(enum.IntEnum):
    """The exit codes. A command that has itself reported bad data returns `FAILURE`."""

    SUCCESS = 0
    FAILURE = 1
    USAGE = 2
    ENVIRONMENT = 3
    INTERRUPTED = 130
    CLOSED_PIPE = 141


# The library's messages name Python's arguments; here, the fix is an option.
_AS_OPTIONS = (
    (r'mode="(overwrite|append|update)"', r"--\1"),
    (r'infer="all"', "--infer-all"),
    (r'on_damage="skip"', "--skip-damage"),
    (r"\bparse_tensors(=True)?", "--parse-tensors"),
    (r"limits=recordloom\.Limits\((\w+)=\.\.\.\)", r"--limit \1=N"),
    (r"\bskip_bad=", "--skip-bad="),
    (r"with split=('[^']*') or dataset\['[^']*'\]", r"with --split \1"),
    (r"dataset\.records\(\)", "`recordloom cat --raw`"),
    (r"; to decode it, give its feature in overrides=", ""),
    (r"; (pass features=[\w ]+|to keep splits apart, load a mapping from split to pattern)", ""),
    (r"give num_shards or shard_size", "give --num-shards or --shard-size"),
    (r"call again to resume", "run the command again to resume"),
)


def run(group: click.Group, arguments: Sequence[str] | None) -> int:
    """Runs the command that `arguments` name, and returns the exit code."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        # JSON and Python source are UTF-8, whatever the locale.
        sys.stdout.reconfigure(encoding="utf-8")
    settings = types.SimpleNamespace(traceback=False)
    words = list(sys.argv[1:] if arguments is None else arguments)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            status = _invoke(group, words, settings)
        sys.stdout.flush()
    except BrokenPipeError:
        # Python flushes once more as it exits, and would complain then.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return Exit.CLOSED_PIPE
    except (KeyboardInterrupt, click.Abort) as error:
        _report("interrupted", "; ".join(getattr(error, "__notes__", ["stopped by Ctrl-C"])))
        return Exit.INTERRUPTED
    except click.UsageError as error:
        command = error.ctx.command_path if error.ctx else group.name
        _report("error", f"{error.format_message()} See `{command} --help`.")
        return Exit.USAGE
    except Exception as error:
        if settings.traceback:
            say("".join(traceback.format_exception(error)), err=True)
        _report("error", "; ".join([_describe(error), *getattr(error, "__notes__", [])]))
        return _code_for(error)
    return status


def _invoke(group: click.Group, words: list[str], settings: Any) -> int:
    if not words:  # Click 8.1 would count this as a success.
        context = click.Context(group, info_name=group.name, **group.context_settings)
        say(context.get_help(), err=True)
        return Exit.USAGE
    try:
        with group.make_context(group.name, words, obj=settings) as context:
            return int(group.invoke(context) or Exit.SUCCESS)
    except click.exceptions.Exit as ending:
        return ending.exit_code


def _describe(error: Exception) -> str:
    if isinstance(error, Error | click.ClickException):
        return str(error)
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return f"{type(error).__name__}: {error} (`recordloom --traceback ...` shows where)"


def _code_for(error: Exception) -> Exit:
    if storage_failure(error):
        return Exit.ENVIRONMENT
    if isinstance(error, UsageError | NotFoundError | ExistsError | UnknownFeatureError):
        return Exit.USAGE
    if isinstance(error, MissingExtraError | OSError) or isinstance(error.__cause__, OSError):
        return Exit.ENVIRONMENT
    return Exit.FAILURE


def as_options(message: str) -> str:
    """A message of the library, with Python's arguments replaced by command-line options."""
    for pattern, option in _AS_OPTIONS:
        message = re.sub(pattern, option, message)
    return message


def _report(label: str, message: str) -> None:
    line = " ".join(part.strip() for part in message.split("\n"))
    say(f"{label}: {as_options(line)}", err=True)


def _show_warning(message: Warning | str, *details: Any, **more: Any) -> None:
    _report("warning", str(message))
