"""Pure work on a file's text: line ends, diffs, merges, and finding what an edit replaces."""
