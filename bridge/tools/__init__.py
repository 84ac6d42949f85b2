"""The tools that the bridge runs for rpi."""
