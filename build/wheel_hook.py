"""Adds a freshly built plugin to the wheel."""

import runpy
import sysconfig
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class PluginHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self._scratch = tempfile.TemporaryDirectory()
        library = runpy.run_path(str(Path(self.root, "build", "plugin.py")))["build_plugin"](Path(self._scratch.name))
        build_data["force_include"][str(library)] = "bridge/rpi/plugin.bin"
        # Native code, but none that links against Python.
        build_data["pure_python"] = False
        build_data["tag"] = "py3-none-" + sysconfig.get_platform().replace("-", "_").replace(".", "_")

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self._scratch.cleanup()
