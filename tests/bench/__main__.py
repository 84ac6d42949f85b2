"""`task bench`, or `task bench -- relay load` for some of it. docs/performance.md gives the method."""

import sys

from tests.bench import features, goals

MEASURES = {
    each.__name__: each
    for each in (
        *(goals.start, goals.relay, goals.load, goals.approval, goals.latency, goals.memory),
        *(features.listing, features.tools_and_pictures, features.mcp, features.methods),
        *(features.interfaces, features.terminal),
    )
}

if unknown := set(sys.argv[1:]) - MEASURES.keys():
    sys.exit(f"No measure is called {', '.join(unknown)}. There are: {', '.join(MEASURES)}")
for name in sys.argv[1:] or MEASURES:
    MEASURES[name]()
