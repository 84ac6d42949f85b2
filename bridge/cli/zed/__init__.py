"""Registering with Zed, by the smallest possible edit of its settings."""
