"""The editor at the other end, as `initialize` describes it. Starting up imports this, so it must stay cheap."""

from msgspec import Struct


class Habits(Struct, frozen=True):
    """What real editors do beyond the capabilities that they announce. This is the only table of such habits.

    The defaults are for an editor that we do not know, so they assume the least.
    """

    # It reads the disk but writes the buffer, so a write through it would replace unsaved text that we never saw.
    hides_unsaved_text: bool = False
    # It saves a file with the line ends, byte-order mark and encoding that the file had.
    keeps_file_format: bool = False
    # It lists what was written through it, and can reject those changes.
    reviews_edits: bool = False
    # It prints an error's `data` as JSON, and draws a prompt's error as Markdown.
    prints_error_data: bool = False
    # Of an error it shows only `data.details`, in which it takes square brackets for markup.
    shows_only_error_details: bool = False
    # For a prompt that fails it shows wrong words: an earlier error's, or that the agent did not start.
    misreports_failed_prompts: bool = False
    # It lists every project's sessions together, loads each into the project of its window, and cannot fork.
    mixes_projects: bool = False
    # It draws all of a question's content, so the title need not repeat it.
    draws_whole_questions: bool = False
    # Of a question it draws only the title or a diff, with one key and a label of its own for each kind of option.
    draws_bare_questions: bool = False
    # Of a tool call that has a terminal it draws nothing else: neither words nor diffs.
    draws_terminals_alone: bool = False


_KNOWN = {
    "zed": Habits(
        keeps_file_format=True,
        reviews_edits=True,
        prints_error_data=True,
        misreports_failed_prompts=True,
        mixes_projects=True,
        draws_whole_questions=True,
        draws_terminals_alone=True,
    ),
    "codecompanion.nvim": Habits(hides_unsaved_text=True, draws_bare_questions=True),
    "toad": Habits(shows_only_error_details=True, misreports_failed_prompts=True, draws_whole_questions=True),
}


def habits_of(client_name: str) -> Habits:
    return _KNOWN.get(client_name.casefold(), Habits())


class Client(Struct, frozen=True):
    """What the editor can do. The defaults describe one that announced nothing."""

    files: bool = False  # Both `fs/read_text_file` and `fs/write_text_file`.
    terminal_output: bool = False
    terminal_login: bool = False
    older_terminal_login: bool = False  # Zed's `terminal-auth`, which came before the protocol's own.
    notices: bool = False
    compaction: bool = False
    plans: bool = False  # `plan_update` and `plan_removed`. Every client takes the plain `plan` update.
    cursors: bool = False  # `cursor_update`, which the schema marks as unstable.
    forms: bool = False
    urls: bool = False
    rpi_questions: bool = False
    habits: Habits = Habits()
