"""A conversation as values: messages, tool calls and plans. Nothing here does I/O."""
