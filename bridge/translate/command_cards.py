"""Cards for shell commands."""

from bridge.acp.updates import CardContent, CardFields, Status, Terminal, ToolCallUpdate, Update
from bridge.markdown import fenced, visible
from bridge.rpi.messages import ToolResult
from bridge.rpi.tool_names import text_argument
from bridge.translate.card import LIVE_TAIL_CHARS, Card, Surroundings, words
from bridge.translate.output import Output, read_ending, total_bytes


class TextCommandCard(Card):
    """A command, for an editor with no terminal cards."""

    def __init__(self, card_id: str, name: str, around: Surroundings) -> None:
        super().__init__(card_id, name, around)
        self._output = Output()
        self._reported = 0

    def progress(self, partial: ToolResult) -> list[Update]:
        self._output.advance(partial.text, total_bytes(partial))
        tail = partial.text[-LIVE_TAIL_CHARS:]
        # Each update replaces the last, so one is sent only when a fair share of it is new.
        if self.ended or (self._output.total - self._reported) * 8 < max(len(tail), 1):
            return []
        self._reported = self._output.total
        return [self._update(None, [words(fenced(tail))])]

    def finish(self, result: ToolResult, failed: bool) -> list[Update]:
        ending = read_ending(result, failed)
        text = "\n".join(part for part in (ending.output.rstrip("\n"), ending.remarks) if part)
        return [self._update("failed" if failed else "completed", self._subject() + [words(fenced(text))] * bool(text))]

    def _subject(self) -> list[CardContent]:
        command = text_argument(self.arguments, "command")
        return [words(fenced(visible(command), "sh"))] if command else []


class TerminalCard(TextCommandCard):
    """A command, in the live terminal that Zed draws from `_meta`."""

    def as_new(self) -> CardFields:
        call = super().as_new()
        call.content = [Terminal(self.id)]
        call.meta = {"terminal_info": {"terminal_id": self.id, "cwd": self._around.workspace.cwd}}
        return call

    def progress(self, partial: ToolResult) -> list[Update]:
        return [] if self.ended else self._print(self._output.advance(partial.text, total_bytes(partial)))

    def finish(self, result: ToolResult, failed: bool) -> list[Update]:
        ending, total = read_ending(result, failed), total_bytes(result)
        if ending.truncated and total is None:  # A failed command comes with no count.
            rest = "" if self._output.ends_with(ending.output) else f"[…]\n{ending.output}"
        else:
            rest = self._output.advance(ending.output, total)
        remarks = "" if ending.exit_code and not ending.truncated else ending.remarks
        text = f"{rest}\n{remarks}" if remarks else rest
        return self._exit("failed" if failed else "completed", text, ending.exit_code)

    def close(self, status: Status, reason: str) -> list[Update]:
        return [] if self.ended else self._exit(status, f"\n{reason}" if self._output.total else reason, None)

    def _heading(self, kind: type[CardFields]) -> CardFields:
        heading = super()._heading(kind)
        # The title is this card's command line, which the editor sets as code.
        heading.title = visible(text_argument(self.arguments, "command")) or heading.title
        return heading

    def _subject(self) -> list[CardContent]:
        return [Terminal(self.id)]

    def _print(self, text: str) -> list[Update]:
        return [ToolCallUpdate(self.id, meta={"terminal_output": {"terminal_id": self.id, "data": text}})] * bool(text)

    def _exit(self, status: Status, last_text: str, exit_code: int | None) -> list[Update]:
        update = self._update(status, None)
        known = exit_code if exit_code is not None and exit_code >= 0 else None
        update.meta = {"terminal_exit": {"terminal_id": self.id, "exit_code": known, "signal": None}}
        return [*self._print(last_text), update]
