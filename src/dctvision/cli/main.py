"""The entry point. An error that the user can fix becomes one line and a non-zero exit status."""

import io
import os
import re
import sys
from collections.abc import Sequence

from cyclopts import CycloptsError
from pydantic import ValidationError

from dctvision.base.console import warn
from dctvision.base.errors import InputError
from dctvision.cli import checks, inference, loading, training  # noqa: F401
from dctvision.cli.app import app
from dctvision.cli.headings import add_headings
from dctvision.settings.base import Settings

_BAD_INPUT, _BAD_USAGE, _INTERRUPTED = 1, 2, 130
_URL = re.compile(r"\w+://\S+")
add_headings()


def main(arguments: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):  # Windows would write files in a local code page.
        sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape")
    try:
        return int(app(arguments, exit_on_error=False, print_error=False) or 0)
    except CycloptsError as error:
        if isinstance(error.__cause__, ValidationError):
            return _fail(str(Settings.explain(error.__cause__)), _BAD_USAGE)
        return _fail(f"{error} See --help.", _BAD_USAGE)
    except InputError as error:
        return _fail(str(error), _BAD_INPUT)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes on exit.
        return _BAD_INPUT
    except OSError as error:
        where = f"{error.filename}: " if error.filename else ""
        return _fail(f"{where}{error.strerror or error}.", _BAD_INPUT)
    except KeyboardInterrupt:
        return _INTERRUPTED


def _fail(message: str, status: int) -> int:
    from dctvision.sources.locations import shown

    message = _URL.sub(lambda url: shown(url[0]), message)  # The parser repeats what was typed.
    warn("Error: " + " ".join(message.split("\n")))
    return status
