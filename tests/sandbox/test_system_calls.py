"""The system calls that a confined command may not make, tried by a real program through the whole bridge."""

import subprocess

import pytest

from tests.support.approvals import outcome
from tests.support.home import write

pytestmark = pytest.mark.linux

# The numbers come from the system's headers, and not from the filter. Each call has arguments with which it can do
# nothing, so the kernel itself answers with another error than EPERM. For the calls that change mounts it first wants
# a right that only a nested namespace gives, so the program makes one.
CALLS = ("add_key", "request_key", "keyctl", "pivot_root", "umount2", "io_uring_setup", "x32_getpid")
PROGRAM = r"""
#define _GNU_SOURCE
#include <errno.h>
#include <sched.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>
#define SYS_x32_getpid (0x40000000 | SYS_getpid) /* The x32 interface has other numbers for the same calls. */
#define TRY(name) errno = 0, syscall(SYS_##name, -1L, 0L, 0L, 0L, 0L), printf(#name " %d\n", errno == EPERM);
int main(void) {
    unshare(CLONE_NEWUSER | CLONE_NEWNS);
    CALLS
}
"""


def refused(printed):
    return [line.split()[0] for line in printed.splitlines() if line.endswith(" 1")]


def test_each_call_that_would_lead_out_is_refused(start, model, home):
    source = write(home.root / "calls.c", PROGRAM.replace("CALLS", " ".join(f"TRY({name})" for name in CALLS)))
    subprocess.run(["cc", source, "-o", home.project / "calls"], check=True)
    unconfined = subprocess.run([home.project / "calls"], capture_output=True, text=True, check=True).stdout
    assert refused(unconfined) == [], "This system refuses them itself, so the test would prove nothing."
    assert outcome(start("--start-mode", "auto").open(), model, "./calls") == "confined"
    assert refused(model.heard("tool")[-1]) == list(CALLS)
