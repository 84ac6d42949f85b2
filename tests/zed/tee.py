"""`tee.py WIRE COMMAND...` runs an agent, and adds each line that passes either way to the file WIRE."""

import os
import subprocess
import sys
import threading
from contextlib import suppress


def relay(source, target, wire, sender):
    with suppress(OSError), target:
        for line in source:
            # Recorded first, so that an answer never stands before its request. One append is one whole record.
            os.write(wire, b"%d %s %s\n" % (os.getpid(), sender, line.rstrip(b"\n")))
            target.write(line)
            target.flush()


def main(path, *command):
    wire = os.open(path, os.O_WRONLY | os.O_APPEND)
    agent = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    threading.Thread(target=relay, args=(sys.stdin.buffer, agent.stdin, wire, b"zed"), daemon=True).start()
    relay(agent.stdout, sys.stdout.buffer, wire, b"bridge")
    os._exit(agent.wait())


if __name__ == "__main__":
    main(*sys.argv[1:])
