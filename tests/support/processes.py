"""The processes that belong to one throw-away home."""

import os
from contextlib import suppress

import psutil


def descendants(editor):
    return psutil.Process(editor.process.pid).children(recursive=True)


def python_of(editor):
    """The frozen executable is a launcher with Python as its child."""
    process = psutil.Process(editor.process.pid)
    return process.children()[0] if "RPI_ACP_TEST_EXECUTABLE" in os.environ else process


def _alive_where(condition, processes):
    """A process may end while it is looked at, and is then left out."""
    found = []
    for process in processes:
        with suppress(psutil.Error, OSError):  # psutil lets Wine's own error through.
            if process.is_running() and process.status() != psutil.STATUS_ZOMBIE and condition(process):
                found.append(process)
    return found


def alive(processes):
    return _alive_where(lambda process: True, processes)


def rpis(editor):
    """Where a wrapper stands in rpi's place, this gives the wrapper alone."""
    return _alive_where(
        lambda process: "--mode" in process.cmdline() and "--mode" not in process.parent().cmdline(),
        descendants(editor),
    )


def with_variable(name, value):
    """By their environment, which also finds those that have lost their parent."""
    return _alive_where(lambda process: process.environ().get(name) == value, psutil.process_iter())


def started_in(home):
    return with_variable("HOME", home.env["HOME"])


def running_with(word, home):
    """Those of the home that have this word on their command line."""
    return _alive_where(lambda process: word in process.cmdline(), started_in(home))
