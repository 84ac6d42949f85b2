"""What a Linux build asks of the system that runs it."""

import json
import re
import subprocess
from pathlib import Path

GLIBC_FLOOR = (2, 35)  # What docs/install.md promises. Releases are built in a container with an older one.
_REPORT = "linux.json"


def _headers(file: str) -> str:
    return subprocess.run(["objdump", "-p", file], capture_output=True, text=True, check=True).stdout


def glibc_needed(headers: str) -> tuple[int, int]:
    references = headers.partition("Version References:")[2]
    return max(((int(a), int(b)) for a, b in re.findall(r"GLIBC_(\d+)\.(\d+)", references)), default=(0, 0))


def needs_executable_stack(headers: str) -> bool:
    """From glibc 2.41 on, such a library does not load. One that does not say counts as asking for it."""
    stack = re.search(r"STACK off.*\n.*flags (\S+)", headers)
    return not stack or "x" in stack[1]


def record(files: list[str], scratch: Path) -> None:
    (scratch / _REPORT).write_text(json.dumps(files), encoding="utf-8")


def check(executable: Path, scratch: Path, *, for_release: bool) -> str:
    files = [str(executable), *json.loads((scratch / _REPORT).read_text(encoding="utf-8"))]
    headers = {Path(file).name: _headers(file) for file in files}
    if bad := [name for name, text in headers.items() if needs_executable_stack(text)]:
        raise SystemExit(f"These need an executable stack, which newer systems refuse: {', '.join(bad)}")
    floor, name = max((glibc_needed(text), name) for name, text in headers.items())
    if for_release and floor > GLIBC_FLOOR:
        raise SystemExit(
            f"{name} needs glibc {floor[0]}.{floor[1]}, above the promised {GLIBC_FLOOR[0]}.{GLIBC_FLOOR[1]}. "
            "Pack a release on an older system."
        )
    return f"needs glibc {floor[0]}.{floor[1]} ({name}); none of {len(headers)} binaries needs an executable stack"
