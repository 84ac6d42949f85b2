"""The real programs that we test against, pinned and cached outside the checkout.

`python -m tests.support.tools GROUP` installs a group. Tests never do: for them a missing program is a failure.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "rpi-acp-bridge"
EXE = ".exe" if os.name == "nt" else ""
LIBRARY = {"win32": "{}.dll", "darwin": "lib{}.dylib"}.get(sys.platform, "lib{}.so")

RPI_VERSION = "0.16.0"
RPI = CACHE / f"rpi-cli-{RPI_VERSION}" / "bin" / f"rpi{EXE}"
RUST_BRIDGE = CACHE / "rpi-acp-0.2.7" / "bin" / f"rpi-acp-bridge{EXE}"
PRE_COMMIT = CACHE / "pre-commit-4.7.0" / "bin" / f"pre-commit{EXE}"
UV = CACHE / "uv-0.13.8" / "bin" / f"uv{EXE}"
FUSE = CACHE / "mfusepy-3.2.0"
EXTENSIONS = {"rpi-ask-user": "0.1.8", "rpi-permission-gate": "0.1.2", "rpi-todo": "0.3.1", "rpi-plan-mode": "0.2.1"}
NPM = {
    "@agentclientprotocol/sdk": "2.14.0",
    "acpx": "0.19.1",
    "js-tiktoken": "1.0.21",
    "pi-acp": "0.0.34",
    "pnpm": "10.34.9",
    "tsx": "4.23.18",
    "@modelcontextprotocol/server-everything": "2026.8.31",
    "@modelcontextprotocol/server-filesystem": "2026.8.31",
}
SANDBOX_PEERS = {"@anthropic-ai/sandbox-runtime": "0.0.84", "@openai/codex": "0.177.4"}  # Only for `task bench`.
_DEBIAN = {"ip": "iproute2", "mvn": "maven", "curl": "curl", "fusermount3": "fuse3", "git-lfs": "git-lfs"}
SBIN_PATH = os.pathsep.join([os.environ.get("PATH", ""), "/usr/sbin", "/sbin"])


def _version_of(name):
    return (NPM | SANDBOX_PEERS)[name]


def npm_package(name):
    return CACHE / "npm" / f"{name.rpartition('/')[2]}-{_version_of(name)}" / "node_modules" / name


def extension(name):
    return CACHE / f"{name}-{EXTENSIONS[name]}" / LIBRARY.format(name.replace("-", "_"))


def need(path):
    assert path.exists(), f"{path} is missing. `task test` installs it."
    return path


def bridge_command():
    """The source, so that a test needs no build. RPI_ACP_TEST_EXECUTABLE names a frozen build, as `task test` does."""
    if executable := os.environ.get("RPI_ACP_TEST_EXECUTABLE"):
        return [str(need(Path(executable)))]
    need(ROOT / "bridge" / "rpi" / "plugin.bin")
    return [sys.executable, "-P", str(Path(__file__).with_name("from_source.py"))]


def run(program, *args, **options):
    if not (found := shutil.which(program)):
        sys.exit(f"{program} is needed, and is not on PATH.")
    return subprocess.run([found, *map(str, args)], check=True, **options)


def install_debian_packages(packages):
    install = ["apt-get", "install", "--yes", "--quiet", "--no-install-recommends", *packages]
    if not shutil.which("apt-get"):
        sys.exit(f"Install your system's packages for these Debian ones, and run this again: {' '.join(packages)}")
    if os.geteuid() != 0:
        sys.exit(f"Installing packages needs root. Run this, and then try again:\n  sudo {' '.join(install)}")
    run("apt-get", "update", "--quiet")
    run(*install, env=os.environ | {"DEBIAN_FRONTEND": "noninteractive"})


def install_from_conda_forge(prefix, *args):
    if not (conda := next(filter(shutil.which, ["micromamba", "mamba", "conda"]), None)):
        sys.exit(f"{args[-1]} comes from conda-forge. Put micromamba, mamba or conda on PATH, and run this again.")
    shutil.rmtree(prefix, ignore_errors=True)
    run(conda, "create", "--yes", "--quiet", "--prefix", prefix, "--override-channels", "--channel=conda-forge", *args)


@contextmanager
def extension_source(name):
    """`cargo install` takes only programs, so a throw-away crate fetches the library's source."""
    with tempfile.TemporaryDirectory() as scratch:
        run("cargo", "init", "--quiet", "--lib", "--name", "fetch", "--vcs", "none", cwd=scratch)
        run("cargo", "add", "--quiet", f"{name}@={EXTENSIONS[name]}", cwd=scratch)
        run("cargo", "vendor", "--quiet", cwd=scratch, stdout=subprocess.DEVNULL)
        yield Path(scratch, "vendor", name)


def _install_program(path, **profile):
    if not path.exists():
        crate, _, version = path.parents[1].name.rpartition("-")
        print(f"Building {crate} {version} into {CACHE} (once; up to ten minutes)", flush=True)
        env = os.environ | {f"CARGO_PROFILE_RELEASE_{key}": value for key, value in profile.items()}
        run("cargo", "install", "--quiet", crate, "--version", version, "--locked", "--root", path.parents[1], env=env)


def _install_extension(name):
    if extension(name).exists():
        return
    print(f"Building {name} {EXTENSIONS[name]}", flush=True)
    target = CACHE / "extensions-target"
    with extension_source(name) as source:
        run("cargo", "build", "--quiet", "--release", "--target-dir", target, cwd=source)
    extension(name).parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(target / "release" / extension(name).name, extension(name))


def install_npm(name):
    if not npm_package(name).exists():
        print(f"Installing {name} {_version_of(name)}", flush=True)
        prefix = npm_package(name).parents[name.count("/") + 1]
        run(
            "npm",
            "install",
            "--loglevel=error",
            "--no-fund",
            "--no-audit",
            "--ignore-scripts",
            "--prefix",
            prefix,
            f"{name}@{_version_of(name)}",
        )


def _install_from_pypi(folder):
    if not folder.exists():
        requirement = folder.name.replace("-", "==")
        print(f"Installing {requirement}", flush=True)
        run(sys.executable, "-m", "pip", "install", "--quiet", "--target", folder, requirement)


def _install_pre_commit():
    if not PRE_COMMIT.exists():
        folder = PRE_COMMIT.parents[1]
        requirement = "==".join(folder.name.rsplit("-", 1))
        print(f"Installing {requirement}", flush=True)
        run(sys.executable, "-m", "venv", "--clear", folder)
        run(folder / "bin" / "python", "-m", "pip", "install", "--quiet", requirement)


def _install_missing(packages):
    if missing := [package for program, package in packages.items() if not shutil.which(program, path=SBIN_PATH)]:
        install_debian_packages(missing)


def install(group):
    """`rpi` is rpi alone, `smoke` adds ACP's schema, and `test` is all that tests need. `bench` adds peers."""
    _install_program(RPI, LTO="off", OPT_LEVEL="1", CODEGEN_UNITS="16")
    if group != "rpi":
        install_npm("@agentclientprotocol/sdk")
    if group in ("test", "bench"):
        _install_program(RUST_BRIDGE)
        for name in EXTENSIONS:
            _install_extension(name)
        for name in NPM:
            install_npm(name)
        if sys.platform == "linux":  # For the tests of the sandbox, and for a disk that ignores case.
            _install_from_pypi(UV.parents[1])
            _install_from_pypi(FUSE)
            _install_pre_commit()
            _install_missing(_DEBIAN)
    if group == "bench" and sys.platform == "linux":
        for name in SANDBOX_PEERS:
            install_npm(name)
        _install_missing({"socat": "socat", "rg": "ripgrep"})


if __name__ == "__main__":
    install(sys.argv[1])
