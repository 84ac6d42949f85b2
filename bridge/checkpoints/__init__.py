"""Snapshots of the user's files, the changes that the agent made to them, and taking those back.

How it works:
- A snapshot is taken whenever the list of running work changes (`recorder.py`). It lists every path, and the store
  has a copy of each file (`scanner.py`, `objects.py`). Only files whose stamp has changed are read again.
- What differs between two snapshots belongs to the work that ran between them. With none, it is the user's.
- The system does not say who wrote a file. So a change gets a *doubt* unless its command was brief and alone.
- Folders that a tool makes again are left out. So is what is too large, and that is reported as *unheld*: the sandbox
  keeps it read-only, so that no command that runs unasked can change what an undo could not bring back.
- Changes go in the thread's journal, which is only ever added to, so a kill loses nothing (`journal.py`).
- An undo is planned first, and keeps whatever it would replace (`planner.py`). The user settles its doubts.
- It then drafts every file, puts the drafts in place, and removes files last (`restore.py`).
  A redo does the same in reverse.
"""
