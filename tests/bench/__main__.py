"""`task bench`, `task bench -- relay load` or `task bench -- approvals FILE`. docs/performance.md gives the method."""

import sys

from tests.bench import (
    approvals,
    builds,
    confinement,
    features,
    goals,
    network,
    new_work,
    own_tools,
    sandbox_peers,
    snapshots,
    sub_agents,
)

MEASURES = {
    each.__name__: each
    for each in (
        *(goals.start, goals.opening, goals.relay, goals.load, goals.approval, goals.latency, goals.memory),
        *(own_tools.output, own_tools.safeguards, confinement.confinement, snapshots.snapshots, own_tools.sizes),
        *(features.listing, features.tools_and_pictures, features.mcp, features.methods),
        *(features.other_interfaces, features.terminal, sub_agents.sub_agents),
        *(builds.builds, network.installs, new_work.new_work, sandbox_peers.sandbox_peers),
    )
}

match sys.argv[1:]:
    case ["approvals", file, *projects]:
        approvals.print_ask_rates(file, projects)
    case names if unknown := set(names) - MEASURES.keys():
        sys.exit(f"No measure is called {', '.join(unknown)}. There are: {', '.join(MEASURES)}, approvals FILE")
    case names:
        for name in names or MEASURES:
            MEASURES[name]()
