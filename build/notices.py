"""Licence notices for all that the executable bundles, gathered from the packages themselves."""

import json
import re
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from importlib import metadata
from pathlib import Path

from plugin import MANIFEST

Notice = tuple[str, list[Path]]

_LICENCE_FILE = re.compile(r"(?i)(licen[cs]e|copying|notice|unlicense)")


def _licences(files: Iterable[Path]) -> list[Path]:
    return sorted(file for file in files if _LICENCE_FILE.match(file.name) and file.is_file())


def _python(modules: list[str]) -> Iterator[Notice]:
    homes = (Path(sysconfig.get_path("stdlib")), Path(sys.base_prefix))
    yield f"Python {sys.version.split()[0]} (PSF-2.0)", _licences(file for home in homes for file in home.iterdir())
    owners = metadata.packages_distributions()
    names = {"pyinstaller"} | {
        owner.lower() for module in modules for owner in owners.get(module.partition(".")[0], ())
    }
    for package in map(metadata.distribution, sorted(names)):
        kind = package.metadata.get("License-Expression") or (package.metadata.get("License") or "")[:80]
        files = (Path(str(file.locate())) for file in package.files or () if ".dist-info" in str(file))
        yield f"{package.name} {package.version} ({kind or 'see below'})", _licences(files)


def _crates() -> Iterator[Notice]:
    command = ["cargo", "metadata", "--quiet", "--format-version", "1", "--manifest-path", str(MANIFEST)]
    for crate in json.loads(subprocess.run(command, capture_output=True, check=True).stdout)["packages"]:
        if crate["source"]:
            folder = Path(crate["manifest_path"]).parent
            yield f"{crate['name']} {crate['version']} ({crate['license']})", _licences(folder.iterdir())


def _system_libraries(binaries: list[list[str]]) -> Iterator[Notice]:
    """Those that Python links against. A wheel's own libraries are covered by that wheel's notice."""
    for name, source, kind in binaries:
        if kind != "BINARY" or "site-packages" in source or "python" in name.lower() or name.endswith("plugin.bin"):
            continue
        files = []
        if shutil.which("dpkg-query"):
            found = subprocess.run(["dpkg-query", "--search", f"*/{name}"], capture_output=True, text=True, check=False)
            files = [Path("/usr/share/doc", found.stdout.partition(":")[0], "copyright")]
        yield f"{name} (linked by Python)", [file for file in files if file.is_file()]


def notices(scratch: Path, *, with_rpi: bool) -> str:
    bundled = json.loads((scratch / "bundled.json").read_text(encoding="utf-8"))
    everything = [*_python(bundled["modules"]), *_crates(), *_system_libraries(bundled["binaries"])]
    if with_rpi:
        everything.append(("rpi, as given to the build (MIT; add the notices of its own release)", []))
    parts = ["rpi-acp-bridge bundles the following software.\n"]
    for title, files in everything:
        parts.append("\n".join(["=" * 80, title, "", *(file.read_text("utf-8", "replace") for file in files)]))
    return "\n".join(parts)
