"""Makes the release archive, runs a real turn on it, and writes the Registry entry."""

import hashlib
import json
import os
import platform
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

import linux_checks
import registry
from notices import notices

ROOT = Path(__file__).resolve().parent.parent


def platform_slug() -> str:
    machine = platform.machine().lower()
    system = {"darwin": "macos", "win32": "windows"}.get(sys.platform, sys.platform)
    return f"{system}-{ {'amd64': 'x86_64', 'arm64': 'aarch64'}.get(machine, machine) }"


def _with_rpi(executable: Path, scratch: Path) -> tuple[Path, Path]:
    """A build of its own, so that `dist/rpi-acp-bridge` stays the plain one. The spec reads PACK_RPI."""
    if not os.path.isfile(os.environ["PACK_RPI"]):
        sys.exit(f"RPI={os.environ['PACK_RPI']} is not a file.")
    print("Freezing the executable with rpi inside (about a minute)", flush=True)
    scratch /= "with-rpi"
    paths = ["--workpath", scratch, "--distpath", scratch, ROOT / "build" / "freeze.spec"]
    subprocess.run([sys.executable, "-m", "PyInstaller", "--noconfirm", *paths], check=True)
    return scratch / executable.name, scratch


def _anonymous(member: tarfile.TarInfo) -> tarfile.TarInfo:
    return member.replace(uid=0, gid=0, uname="", gname="", deep=False)


def _archive(stage: Path) -> Path:
    if sys.platform == "win32":
        return Path(shutil.make_archive(str(stage), "zip", stage))
    archive = stage.with_name(f"{stage.name}.tar.gz")
    with tarfile.open(archive, "w:gz") as tar:
        for file in sorted(stage.iterdir()):
            tar.add(file, file.name, filter=_anonymous)
    return archive


def _smoke_test(archive: Path, name: str, *, with_rpi: bool) -> None:
    with tempfile.TemporaryDirectory() as folder:
        shutil.unpack_archive(archive, folder)
        env = os.environ | {"RPI_ACP_TEST_EXECUTABLE": str(Path(folder, name))}
        if with_rpi:
            env["RPI_ACP_TEST_PACKED"] = "1"
        subprocess.run([sys.executable, "-m", "pytest", "-q", "tests/e2e/test_smoke.py"], cwd=ROOT, env=env, check=True)


def pack(executable: Path, scratch: Path, dist: Path) -> None:
    slug, with_rpi = platform_slug(), bool(os.environ.get("PACK_RPI"))
    if with_rpi:
        executable, scratch = _with_rpi(executable, scratch)
    scratch /= "freeze"
    if sys.platform == "linux":
        print(linux_checks.check(executable, scratch, for_release=bool(os.environ.get("PACK_URL"))), flush=True)
    stage = dist / f"rpi-acp-{slug}"
    shutil.rmtree(stage, ignore_errors=True)
    stage.mkdir(parents=True)
    for file in (executable, ROOT / "LICENSE", ROOT / "README.md"):
        shutil.copy(file, stage)
    (stage / "THIRD-PARTY-NOTICES.txt").write_text(notices(scratch, with_rpi=with_rpi), encoding="utf-8")
    archive = _archive(stage)
    _smoke_test(archive, executable.name, with_rpi=with_rpi)

    digest = hashlib.sha256(archive.read_bytes()).hexdigest()
    stanza = registry.stanza(slug, archive, digest, os.environ.get("PACK_URL") or registry.NO_HOME)
    (dist / f"{stage.name}.stanza.json").write_text(json.dumps(stanza), encoding="utf-8")
    print(f"{digest}  {archive}")
    print(json.dumps({"distribution": {"binary": stanza}}, indent=2))
    print(f"Registry entry: {registry.write_entry(dist)}")


if __name__ == "__main__":
    pack(*map(Path, sys.argv[1:]))
