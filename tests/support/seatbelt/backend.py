"""Making the bridge take macOS's way to a sandbox, with the model in the place of `sandbox-exec`."""

import sys
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from bridge.sandbox.bubblewrap import Bubblewrap
from bridge.sandbox.programs import Programs
from bridge.sandbox.seatbelt import Seatbelt

_MODEL = (str(Path(sys.executable).resolve()), "-I", "-S", str(Path(__file__).with_name("sandbox_exec.py")))


class ModelledSeatbelt(Seatbelt):
    def __init__(self, env, folder):
        super().__init__(env, folder)
        self.system_folders += Bubblewrap.system_folders

    def wrap(self, *args):
        launch = super().wrap(*args)
        return replace(launch, argv=[*_MODEL, *launch.argv[1:]])


def choose(env, roots):
    return Programs(_MODEL, partial(ModelledSeatbelt, env), lambda cause: "")
