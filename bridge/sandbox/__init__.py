"""Confining commands: what they may see and change, the programs that enforce it, and the proof that they do.

How it works:
- The policy decides an `Access`. `sandbox.py` turns that into a `View`: the lists of what is shown, writable,
  read-only and hidden. Whatever is not listed does not exist for the command.
- bubblewrap or Seatbelt enforces the view. Neither is used before `self_test.py` has seen it hold on this machine.
- Secrets and guarded files are found by a survey of the workspace, which is kept up to date between commands.
- A view can cover only what exists as the command starts. So `Mounts` notices when a running command can reach a file
  that came later, and `GuardedNames` notices new guarded files. What is then done is for the worksite to decide.
- Nothing here knows which commands are running, and nothing asks the user. It all blocks.
"""
