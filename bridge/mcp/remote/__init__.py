"""Servers that are reached over HTTP: their address, proxies, logins and transports."""
