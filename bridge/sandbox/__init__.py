"""Confining commands: what they may see and change, the programs that enforce it, and the proof that they do."""
