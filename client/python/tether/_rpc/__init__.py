"""Calls to the daemon: finding it, its gRPC channels, and the protocol's messages."""
