"""One open session: its turns, its rpi, and the path of a prompt."""
