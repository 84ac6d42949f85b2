"""Builds the plugin, and puts it where the package looks for it."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
MANIFEST = ROOT / "bridge" / "rpi" / "plugin" / "Cargo.toml"
BUILT = ROOT / "bridge" / "rpi" / "plugin.bin"


def build_plugin(scratch: Path) -> Path:
    if not shutil.which("cargo"):
        raise SystemExit("Building the plugin for rpi needs Rust. Install it with rustup, then try again.")
    # Panic messages would otherwise name the builder's home folder.
    flags = [*os.environ.get("RUSTFLAGS", "").split(), f"--remap-path-prefix={Path.home()}=~"]
    if sys.platform == "win32":  # A PC may not have the Visual C++ runtime.
        flags.append("-Ctarget-feature=+crt-static")
    command = ["cargo", "build", "--quiet", "--release", "--manifest-path", str(MANIFEST), "--target-dir", str(scratch)]
    subprocess.run(command, check=True, env=os.environ | {"CARGO_ENCODED_RUSTFLAGS": "\x1f".join(flags)})
    library = {"win32": "plugin.dll", "darwin": "libplugin.dylib"}.get(sys.platform, "libplugin.so")
    return scratch / "release" / library


if __name__ == "__main__":
    shutil.copyfile(build_plugin(Path(sys.argv[1])), BUILT)
