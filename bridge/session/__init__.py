"""The parts of one session."""
