"""The operating system: child processes, private files, standard streams and the frozen bundle."""
