"""The versions of rpi that the tests have run on. Of any other we believe only what we see it do."""

TESTED_VERSIONS = ("0.16.0",)  # Oldest first.
INSTALL_COMMAND = f"cargo install rpi-cli --version {TESTED_VERSIONS[-1]} --locked"
