"""The processes that belong to one throw-away home."""

from contextlib import suppress

import psutil


def descendants(editor):
    return psutil.Process(editor.process.pid).children(recursive=True)


def alive(processes):
    found = []
    for process in processes:
        with suppress(psutil.Error):
            if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                found.append(process)
    return found


def rpis(editor):
    found = []
    for process in alive(descendants(editor)):
        with suppress(psutil.Error):
            if "--mode" in process.cmdline() and "--mode" not in process.parent().cmdline():
                found.append(process)
    return found


def started_in(home):
    """By their environment, which also finds those that have lost their parent."""
    found = []
    for process in alive(psutil.process_iter()):
        with suppress(psutil.Error):
            if process.environ().get("HOME") == home.env["HOME"]:
                found.append(process)
    return found
