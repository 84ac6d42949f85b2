"""Starting process trees that end with us, however we end."""

import sys

if sys.platform == "win32":
    from bridge.host.windows_trees import Trees
else:
    from bridge.host.posix_trees import Trees

__all__ = ["Trees"]
