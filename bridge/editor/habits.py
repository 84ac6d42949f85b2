"""What real editors do beyond the capabilities that they announce. This is the only table of such habits."""

from msgspec import Struct


class Habits(Struct, frozen=True):
    """The defaults are for an editor that we do not know, so they assume the least."""

    # It reads the disk but writes the buffer, so a write through it would replace unsaved text that we never saw.
    hides_unsaved_text: bool = False
    # It saves a file with the line ends, byte-order mark and encoding that the file had.
    keeps_file_format: bool = False
    # It prints an error's `data` as JSON, unless that is exactly `{details}`.
    prints_error_data: bool = False
    # It draws a command whole from the title, as plain text.
    titles_commands_as_code: bool = False


_KNOWN = {
    "zed": Habits(keeps_file_format=True, prints_error_data=True, titles_commands_as_code=True),
    "codecompanion.nvim": Habits(hides_unsaved_text=True),
}


def habits_of(client_name: str) -> Habits:
    return _KNOWN.get(client_name.casefold(), Habits())
