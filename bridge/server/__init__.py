"""One connection to an editor: the method table, the open sessions and logging in."""
