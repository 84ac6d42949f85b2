"""Where a session's agents work: its files, its sandbox, its checkpoints, and all that runs there.

How it works:
- Nothing is judged here. The session gives the policy `Worksite.surroundings`, and brings back work that is allowed.
- `Worksite.run` is a command's whole path: wait, snapshot, confine, run, sweep, snapshot, report. A command that
  outlives its call gets a number, and is then called a *job* (`jobs.py`, `job_tools.py`, `job_news.py`).
- Commands, edits, other programs' tools and undos are all in one list, `Worksite.running`. `tracker.py` takes a
  snapshot whenever work that may change files joins or leaves it.
- `confinement.py` wraps a command in the sandbox, and ends one that could reach a secret or a guarded file that came
  later. Its *sweep* finds new guarded files, and `keep_question.py` asks the user about them.
- `connections.py` decides each host that a confined command reaches, and each port that it opens.
- A result says what the sandbox withheld (`refusals.py`), and has the values of secrets masked (`masks.py`).
"""
