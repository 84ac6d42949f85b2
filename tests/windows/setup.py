"""`python -m tests.windows.setup` makes a Windows PC on Linux: Wine, with Python, Node, bash and a cross-built rpi.

All but Debian's packages go into the cache of `tests.support.tools` (3 GB). Each step is done once.
"""

import hashlib
import os
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from build import pins
from tests.support import tools
from tests.support.home import windows_program

HOME = tools.CACHE / "wine"
PREFIX, PYTHON, NODE, MSYS, RUST = (HOME / name for name in ("prefix", "python", "node", "msys", "rust"))
SHELL = HOME / "shell"
DRIVE = PREFIX / "drive_c"
TARGET = "x86_64-pc-windows-gnu"
CARGO_FLAGS = ["--target", TARGET, "-Zbuild-std=std,panic_unwind", "--target-dir", RUST / "target"]
BUILT = RUST / "target" / TARGET / "release"

_MINGW = "x86_64-w64-mingw32-gcc"
# Without its preloader, Wine fails to start one program in some thousands: Linux puts the heap where Wine needs room.
_PACKAGES = {"wine": ["wine", "wine64", "wine64-preloader"], _MINGW: ["gcc-mingw-w64-x86-64-win32"]}
_RUST_SOURCE = RUST / "source" / "lib" / "rustlib" / "src" / "rust" / "library"
_UTILITIES = "cat cp head ls mkdir mv printenv rm seq sleep sort tail tee touch tr wc yes"


def cargo_environment():
    """The standard library is built from its source, so that rustup need not download one for Windows."""
    return os.environ | {
        "RUSTC_BOOTSTRAP": "1",
        "__CARGO_TESTS_ONLY_SRC_ROOT": str(_RUST_SOURCE),
        # Unoptimised code, which is quick to build, needs more stack than Windows gives by default.
        "CARGO_ENCODED_RUSTFLAGS": f"-L{RUST}\x1f-Clink-arg=-Wl,--stack,16777216",
        "CARGO_PROFILE_RELEASE_PANIC": "unwind",
        "CARGO_PROFILE_RELEASE_LTO": "off",
        "CARGO_PROFILE_RELEASE_OPT_LEVEL": "0",
        "CARGO_PROFILE_RELEASE_CODEGEN_UNITS": "16",
        "CARGO_PROFILE_RELEASE_DEBUG": "false",
        "CARGO_PROFILE_RELEASE_STRIP": "true",
    }


def wine_environment():
    """None of this machine's own variables, since Windows programs would see them."""
    return {
        "PATH": os.environ["PATH"],
        "HOME": str(Path.home()),
        "LC_ALL": "C.UTF-8",
        "WINEPREFIX": str(PREFIX),
        "WINEARCH": "win64",
        "WINEDEBUG": "-all",
        "WINEDLLOVERRIDES": "mscoree,mshtml=;ucrtbase=n,b",
        "WINEPATH": r"C:\Python;C:\Python\Library\bin;C:\Node;C:\Program Files\Git\bin",
    }


@contextmanager
def wine_running():
    """Wine's services keep the pipes of the program that starts them, and a reader of those would wait for ever.

    So the first program is one without pipes.
    """
    script = "import ctypes, sys; ctypes.windll.user32.GetDesktopWindow(); open(sys.argv[1], 'w').close(); input()"
    ready = HOME / "ready"
    ready.unlink(missing_ok=True)
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL, "env": wine_environment()}
    holder = subprocess.Popen(["wine", r"C:\Python\python.exe", "-c", script, ready], stdin=subprocess.PIPE, **quiet)
    try:
        while not ready.exists():
            try:
                sys.exit(f"Python does not run under Wine: it ended with status {holder.wait(0.2)}.")
            except subprocess.TimeoutExpired:
                continue
        yield
    finally:
        subprocess.run(["wineserver", "--kill"], check=False, **quiet)  # Only the programs of our own prefix.
        holder.communicate()


def _once(step, title, *inputs):
    """A step is done again if it was interrupted, or if what it was made from has changed."""
    done = HOME / "done" / "-".join([step.__name__.strip("_"), hashlib.sha256(repr(inputs).encode()).hexdigest()[:12]])
    if not done.exists():
        print(title, flush=True)
        step(*inputs)
        done.parent.mkdir(parents=True, exist_ok=True)
        done.touch()


def _rust_source(version):
    tools.install_from_conda_forge(RUST / "source", "--no-deps", f"rust-src={version}")
    for name in ("rsbegin", "rsend"):
        source = _RUST_SOURCE / "rtstartup" / f"{name}.rs"
        tools.run("rustc", "--target", TARGET, "--emit=obj", "-o", RUST / f"{name}.o", source, env=cargo_environment())


def _program(crate, version, *flags, **variables):
    install = ["install", "--quiet", "--force", "--locked", crate, "--version", version, *flags, "--root", RUST]
    tools.run("cargo", *install, *CARGO_FLAGS, env=cargo_environment() | variables)


def _shell(version):
    """The bash of Git and MSYS2 hangs on a pipe under Wine 8, and crashes on starting a Windows program.

    So brush, another implementation of bash, takes its place. MSYS2's own serves the tests that need only built-ins.
    """
    _program("brush-shell", version, "--no-default-features", "--features=minimal")
    SHELL.mkdir(exist_ok=True)
    for name in ("bash.exe", "sh.exe"):
        shutil.copyfile(RUST / "bin" / "brush.exe", SHELL / name)


def _utilities(version, names):
    """One program, which acts as the utility whose name it is given."""
    _program("coreutils", version, "--bin=coreutils", "--no-default-features", f"--features={names}")
    for name in names.split():
        (SHELL / f"{name}.exe").unlink(missing_ok=True)
        (SHELL / f"{name}.exe").hardlink_to(RUST / "bin" / "coreutils.exe")


def _git(code):
    windows_program(SHELL / "git.exe", f"import site; site.main()\n{code}", r"C:\Python\python.exe")


def _rpi(release):
    crate, _, version = release.rpartition("-")
    # Without the variable, indexmap 1.9 looks for a ready-made standard library, and finds none.
    _program(crate, version, "--bin=rpi", CARGO_FEATURE_STD="1")
    tools.RPI.parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(RUST / "bin" / "rpi.exe", tools.RPI.with_suffix(".exe"))


def _extension(name, _version):
    with tools.extension_source(name) as source:
        tools.run("cargo", "build", "--quiet", "--release", *CARGO_FLAGS, cwd=source, env=cargo_environment())
    library = f"{name.replace('-', '_')}.dll"
    tools.extension(name).parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(BUILT / library, tools.extension(name).with_name(library))


def _windows_package(prefix, package):
    tools.install_from_conda_forge(prefix, "--platform", "win-64", package)


def _python(wheels):
    _windows_package(PYTHON, "python=3.11")
    shutil.rmtree(PYTHON / "lib", ignore_errors=True)  # To Windows, this is a second `Lib`.
    target = PYTHON / "Lib" / "site-packages"
    tools.run(sys.executable, "-m", "pip", "install", "--quiet", "--upgrade", "--target", target, *wheels, "pip")


def _prefix():
    shutil.rmtree(PREFIX, ignore_errors=True)
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL, "env": wine_environment()}
    tools.run("wineboot", "--init", **quiet)
    tools.run("wine", "winecfg", "-v", "win10", **quiet)
    tools.run("wineserver", "--wait", **quiet)
    system = DRIVE / "windows" / "system32"
    tools.run(_MINGW, "-shared", "-o", system / "bcryptprimitives.dll", Path(__file__).with_name("process_prng.c"))
    shutil.copyfile(PYTHON / "ucrtbase.dll", system / "ucrtbase.dll")  # Wine's own cannot lock files.
    for library in [*system.glob("vcruntime140*.dll"), system / "msvcp140.dll"]:
        library.unlink()  # A new PC has no Visual C++ runtime.
    links = {
        DRIVE / "Python": PYTHON,
        DRIVE / "Node": NODE,
        DRIVE / "Program Files" / "Git" / "bin": SHELL,
        DRIVE / "msys64": MSYS / "Library",
        next((DRIVE / "users").glob("*/AppData")).parent / ".cache" / tools.CACHE.name: tools.CACHE,
    }
    for link, target in links.items():
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(target)


def install_system():
    _once(_python, "Installing Python for Windows", pins.pip_arguments("windows-x86_64"))
    _once(_windows_package, "Installing bash for Windows", MSYS, "m2-bash")
    _once(_windows_package, "Installing Node for Windows", NODE, "nodejs=20")
    _once(_prefix, "Making Wine's drive")


def install_peers():
    rust = tools.run("rustc", "--version", capture_output=True, text=True).stdout.split()[1]
    _once(_rust_source, "Fetching the source of Rust's standard library", rust)
    _once(_rpi, "Building rpi for Windows (five minutes)", tools.RPI.parents[1].name)
    _once(_shell, "Building a shell for Windows", "0.4.0")
    _once(_utilities, "Building the shell's utilities for Windows", "0.12.0", _UTILITIES)
    _once(_git, "Making a stand-in for git", Path(__file__).with_name("git_stand_in.py").read_text(encoding="utf-8"))
    for name, version in tools.EXTENSIONS.items():
        _once(_extension, f"Building {name} for Windows", name, version)
    for name in tools.NPM:
        tools.install_npm(name)


def install():
    if sys.platform != "linux":
        sys.exit("This runs Windows programs on Linux, under Wine. On Windows itself, run `task test`.")
    if missing := [name for program, names in _PACKAGES.items() if not shutil.which(program) for name in names]:
        tools.install_debian_packages(missing)
    install_system()
    install_peers()


if __name__ == "__main__":
    install()
