"""rpi as an Agent Client Protocol agent. Importing this package starts and changes nothing."""

__version__ = "1.0.0"
