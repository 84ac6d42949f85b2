"""What the user sends: blocks, pictures and templates, fitted into rpi's limits."""
