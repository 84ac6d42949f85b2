"""Saved sessions: one folder each."""
