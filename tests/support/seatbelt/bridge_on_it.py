"""Runs the bridge from this checkout, with the model of Seatbelt for its sandbox."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[3]))

from bridge.cli.main import main
from bridge.sandbox import self_test
from tests.support.seatbelt.backend import choose

self_test.choose = choose
main()
