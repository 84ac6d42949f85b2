"""Where a session's agents work: its files, its sandbox, its checkpoints, and all that runs there."""
