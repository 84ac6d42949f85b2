"""The user's files: how a path is read, and which names need care."""
