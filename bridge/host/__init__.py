"""The operating system: child processes, private files and standard streams."""
