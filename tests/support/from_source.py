"""Runs the bridge from this checkout, whatever the working folder and the environment are."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

from bridge.cli.main import main

main()
