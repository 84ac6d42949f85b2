"""What a shell command would do, as far as its text and the disk can tell. Nothing here runs it."""
