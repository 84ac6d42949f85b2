"""The editor at the other end, as `initialize` describes it. Starting up imports this, so it must stay cheap."""

from msgspec import Struct

from bridge.editor.habits import Habits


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
