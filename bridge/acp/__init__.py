"""The Agent Client Protocol: its messages, its errors and the calls we make to the editor."""
