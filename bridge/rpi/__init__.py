"""Stock rpi: its messages, its command line, its process and its files."""
