"""The Agent Client Protocol: what the editor sends us, and what we show there."""
