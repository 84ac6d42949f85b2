"""Tools that we lend to rpi."""
