"""Slash commands: the built-in ones, those of extensions, templates and skills."""
