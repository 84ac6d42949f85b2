"""A change to one file, as the user is shown it."""

from dataclasses import dataclass


@dataclass(frozen=True)
class FileChange:
    """The texts are for showing: no byte-order mark, LF line ends. They are the whole file unless `remark` says not."""

    path: str  # Absolute, as the editor spells it.
    old_text: str | None  # None for a new file.
    new_text: str
    first_line: int = 1
    remark: str = ""  # Plain text: what the diff cannot show, such as that the file is too large or is not text.
