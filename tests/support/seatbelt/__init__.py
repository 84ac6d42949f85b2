"""A model of macOS's `sandbox-exec` for Linux, so that real tools can be run under the profile that a Mac would get.

`rules` reads the profile, `system_calls` says what each call asks of it, and `sandbox_exec` is the program.
It is no security boundary. docs/development.md says what it cannot show.
"""
