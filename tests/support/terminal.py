"""Running a program on a pseudo-terminal, and typing at its prompts."""

import os
import subprocess
import sys
from contextlib import suppress

# The new session takes the terminal as its own, so that Ctrl-C and password prompts work.
_TAKE_TERMINAL = "import os, sys; os.login_tty(0); os.execv(sys.argv[1], sys.argv[1:])"


def converse(command, home, replies=(), echo=False):
    """`replies` holds pairs: text to wait for, and what to type then. Gives the exit status and the screen."""
    ours, theirs = os.openpty()
    argv = [sys.executable, "-S", "-c", _TAKE_TERMINAL, *command]
    process = subprocess.Popen(argv, stdin=theirs, stdout=theirs, cwd=home.project, env=home.env)
    os.close(theirs)
    screen, answered, replies = b"", 0, list(replies)
    with suppress(OSError):  # How Linux reports that the other side has closed.
        while data := os.read(ours, 65536):
            screen += data
            if echo:
                os.write(1, data.replace(b"\r\n", b"\n"))
            if replies and replies[0][0].encode() in screen[answered:]:
                answered = len(screen)
                os.write(ours, replies.pop(0)[1].encode())
    os.close(ours)
    return process.wait(), screen.decode().replace("\r\n", "\n")
