"""What is particular to the executable that PyInstaller makes."""
