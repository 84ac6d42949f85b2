"""Line framing and a two-way JSON-RPC peer. Knows nothing of ACP."""
