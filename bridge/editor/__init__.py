"""The editor as a session sees it, and its adapter for ACP v1."""
