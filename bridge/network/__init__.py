"""What confined commands and `web_fetch` can reach. Who may reach what is for the caller's `Gatekeeper` to say.

On Linux a session's commands share a network namespace that has only a loopback (`namespace`). A socket stays in the
network where it was made, whoever holds it. So a forked child makes sockets in there, and the bridge listens on them
and connects with them. No helper process stays, and every port closes when the bridge ends, however it ends.

Each listening socket is a *door* (`doors`). One is an HTTP proxy (`proxy`), which a command's variables name. For a
client that ignores those, our DNS (`dns`) gives each name a stand-in address with doors of its own, and looks nothing
up. Each service on the host's loopback has a door on its own port. Whatever the door, a connection has a `Destination`
(`destinations`), which is judged, then resolved and checked, and then reached, directly or through the user's own
proxy (`outbound`, `user_proxy`). The other way round, a port that a command listens on gets a door on the host's
loopback. The kernel's tables of sockets (`listeners`) are read only while a command runs.

macOS has no namespaces, so there the proxy listens on the host's loopback, wants a command's token, and is the only
way out (`network`). `fetch` takes the same way out as the proxy, on every system.
"""
