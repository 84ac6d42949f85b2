"""Real Zed, worked by its keyboard and mouse.

Zed tells a test nothing, and drops a key that comes before it has drawn what the key is for. So each step waits for its
effect on the wire, on the disk or in the window's title, and a key that does no harm twice is pressed until it has one.
"""

import json
import math
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil

from tests.support import tools
from tests.support.home import write
from tests.support.processes import running_with, started_in
from tests.zed import setup
from tests.zed.desktop import SIZE
from tests.zed.wire import Wire

WAIT_S = 60
_RETRY_S = 2
_SLOW_RETRY_S = 15  # For a key that would do harm if Zed were only slow: it would answer the next question, say.
_QUIET_S = 0.3
_IDLE_PERCENT = 10

# By the names that `Zed.do` takes: a letter, which is pressed with Ctrl, Alt and Shift, and Zed's action for it.
ACTIONS = {
    "new thread": ("a", ["agent::NewExternalAgentThread", {"agent": {"custom": {"name": "rpi"}}}]),
    "focus thread": ("c", "agent::ToggleFocus"),
    "send": ("d", "agent::Chat"),
    "allow": ("e", "agent::AllowOnce"),
    "reject": ("g", "agent::RejectOnce"),
    "keep edits": ("h", "agent::KeepAll"),
    "reject edits": ("i", "agent::RejectAll"),
    "history": ("l", "agent::OpenHistory"),
    "find file": ("m", "file_finder::Toggle"),
    "quit": ("o", "zed::Quit"),
}

_SETTINGS = {
    "telemetry": {"diagnostics": False, "metrics": False},
    "auto_update": False,
    "auto_install_extensions": {"html": False},
    "server_url": "http://127.0.0.1:9",
    "enable_language_server": False,
    "prettier": {"allowed": False},
    "edit_predictions": {"provider": "none"},
    "session": {"trust_all_worktrees": True, "restore_unsaved_buffers": False},
    "agent": {"notify_when_agent_waiting": "never", "default_width": 720},
    "project_panel": {"starts_open": False},
    "title_bar": {"show_onboarding_banner": False, "show_sign_in": False},
    "cursor_blink": False,
    # So that text arrives as it was typed.
    "use_autoclose": False,
    "extend_comment_on_newline": False,
}


class Zed:
    """Owns one Zed on a fresh home, the record of its wire, and its screenshots.

    Change `settings`, `args` (the bridge's) and `env` (the entry's) before `start`.
    """

    def __init__(self, home, desktop, screenshots):
        self.home = home
        self.desktop = desktop
        self.wire = Wire(home.root / "wire")
        self.settings = dict(_SETTINGS)
        self.args = []
        # As a user would have it: Zed's own environment knows nothing of rpi.
        self.env = {name: value for name, value in home.env.items() if name.startswith("RPI_")}
        self.turn = 0  # The wire's mark at the latest prompt.
        self._screenshots = screenshots
        self._log = home.root / "zed.log"
        self._process = None
        self._window = None

    # Starting and ending

    def start(self):
        """Opens the project. After `quit`, Zed opens a new thread by itself, and this waits for that too."""
        mark = self.wire.mark()
        self._write_settings()
        runtime = self.home.root / "run"
        runtime.mkdir(mode=0o700, exist_ok=True)
        env = {name: value for name, value in self.home.env.items() if not name.startswith("RPI_")} | {
            "DISPLAY": self.desktop.display,
            "SHELL": "/bin/sh",
            "LANG": "C.UTF-8",
            "XDG_RUNTIME_DIR": str(runtime),
            "VK_ICD_FILENAMES": str(setup.software_gpu()),
            "ZED_ALLOW_EMULATED_GPU": "1",
            "ZED_ALLOW_ROOT": "true",
            "PYTHONPATH": str(tools.ROOT),  # Run from the source, a terminal login is `python -m bridge`.
        }
        with self._log.open("wb") as log:
            streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            self._process = subprocess.Popen([setup.ZED, self.home.project], env=env, cwd=self.home.root, **streams)
        search = ("search", "--onlyvisible", "--class", "dev.zed.Zed")
        self._window = self.until(lambda: self.desktop.xdotool(*search, check=False), "Zed's window").split()[0]
        self.desktop.xdotool("windowmove", self._window, 0, 0, "windowsize", self._window, SIZE[0], SIZE[1] - 25)
        self.desktop.xdotool("windowactivate", "--sync", self._window)
        self.until(lambda: self.home.project.name in self.title, "the project")
        if mark:
            self._opened("session/new", mark)
        self.rest()
        return self

    def _write_settings(self):
        tee = ["-I", "-S", str(Path(__file__).with_name("tee.py")), str(self.wire.path)]
        args = [*tee, *tools.bridge_command(), *self.args]
        entry = {"type": "custom", "command": sys.executable, "args": args, "env": self.env}
        folder = Path(self.home.env["HOME"], ".config", "zed")
        write(folder / "settings.json", self.settings | {"agent_servers": {"rpi": entry}})
        bindings = {f"ctrl-alt-shift-{letter}": action for letter, action in ACTIONS.values()}
        write(folder / "keymap.json", json.dumps([{"bindings": bindings}]))

    def quit(self):
        self.do("quit", until=lambda: self._process.poll() is not None)

    def kill(self):
        """Zed, and whatever it has left behind."""
        for process in started_in(self.home):
            with suppress(psutil.Error):
                process.kill()
        if self._process:
            self._process.kill()
            self._process.wait()

    # Looking and waiting

    @property
    def log(self):
        """Zed's own, which has the bridge's stderr in it."""
        return self._log.read_text(errors="replace")

    @property
    def title(self):
        return self.desktop.xdotool("getwindowname", self._window, check=False)

    def is_running(self, word):
        """Whether Zed, or anything that it started, has this word on its command line."""
        return bool(running_with(word, self.home))

    def until(self, condition, what="it", retry=None, every_s=_RETRY_S):
        """Gives the condition's value. `retry` is run at once, and again whenever nothing has come of it."""
        deadline, next_try = time.monotonic() + WAIT_S, 0
        while not (value := condition()):
            if time.monotonic() > deadline or (self._process.poll() is not None and not condition()):
                last = "\n".join(str(each)[:300] for each in self.wire.messages()[-5:])
                raise AssertionError(f"{what} did not come. See {self.screenshot('stuck')}\n{last}\n{self.log[-1000:]}")
            if retry and time.monotonic() > next_try:
                retry()
                next_try = time.monotonic() + every_s
            time.sleep(0.05)
        return value

    def rest(self, at_most_s=10, at_most_frames=math.inf):
        """For a step with no effect that we could see: waits until Zed neither draws nor computes.

        On a busy machine the pixels alone would rest too early. A spinner never rests, hence the limits.
        """
        deadline, picture, frames = time.monotonic() + at_most_s, None, 0
        while self._process.poll() is None and time.monotonic() < deadline and frames < at_most_frames:
            load = psutil.Process(self._process.pid).cpu_percent(_QUIET_S)
            previous, picture = picture, self.desktop.picture()
            frames += picture != previous
            if load < _IDLE_PERCENT and picture == previous:
                return

    def screenshot(self, name):
        path = self._screenshots / f"{name}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        self.rest(at_most_s=30, at_most_frames=7)  # Zed draws a card's words some frames after the card.
        self.desktop.picture().save(path)
        return path

    # Keys and the mouse

    def press(self, *keys):
        """In xdotool's names, such as `Escape` or `ctrl+a`."""
        self.desktop.xdotool("key", *keys)

    def type(self, text):
        """An `@` opens a list of mentions, which has frozen Zed under fast typing."""
        for number, line in enumerate(text.split("\n")):
            if number:
                self.press("shift+Return")  # A line break in a file, a prompt and a terminal alike.
            self.desktop.xdotool("type", "--delay", 450 if "@" in line else 12, "--", line)

    def click(self, x, y):
        """At a place that you have read from a screenshot."""
        self.desktop.xdotool("mousemove", x, y, "click", 1)

    def do(self, action, until=None, every_s=_RETRY_S):
        """One of `ACTIONS`: once, or as often as it takes for `until` to hold."""
        key = f"ctrl+alt+shift+{ACTIONS[action][0]}"
        if until is None:
            return self.press(key)
        return self.until(until, f"the effect of {action!r}", retry=lambda: self.press(key), every_s=every_s)

    # What a user does

    def new_thread(self):
        """Gives `session/new`, answered."""
        mark = self.wire.mark()
        self.do("new thread", until=lambda: self.wire.messages("initialize", since=mark), every_s=_SLOW_RETRY_S)
        return self._opened("session/new", mark)

    def _opened(self, method, mark):
        (request, *_) = self.until(lambda: self.wire.answered(method, since=mark), method)
        if "result" in request.response:  # Zed refuses a slash command that it has not been told of.
            self.until(lambda: self.wire.updates("available_commands_update", since=mark), "the commands")
        self.rest()
        return request

    def open_history(self):
        """Opens the newest saved thread. Gives `session/load`, answered."""
        mark = self.wire.mark()
        self.do("history", until=lambda: self.wire.answered("session/list", since=mark), every_s=_SLOW_RETRY_S)
        self.rest()
        self.press("Return")
        return self._opened("session/load", mark)

    def send(self, text):
        """Types a prompt into the thread, and gives the request while it runs."""
        self.turn = self.wire.mark()
        self.type(text)
        return self.do("send", until=lambda: self.wire.messages("session/prompt", since=self.turn))[0]

    def finish(self):
        """Waits for the end of the latest prompt, and gives its stop reason."""
        return self._ended().result["stopReason"]

    def failure(self):
        """Waits for the end of the latest prompt, and gives its error."""
        return self._ended().response["error"]

    def _ended(self):
        return self.until(lambda: self.wire.answered("session/prompt", since=self.turn), "the turn's end")[0]

    def prompt(self, text):
        self.send(text)
        return self.finish()

    def cancel(self):
        def cancelled():
            return self.wire.messages("session/cancel", since=self.turn)

        self.until(cancelled, "the cancel", retry=lambda: self.press("Escape"))

    def question(self):
        """Waits for a request for permission that has no answer yet."""

        def unanswered():
            asked = self.wire.messages("session/request_permission", since=self.turn)
            return next((each for each in asked if not each.response), None)

        return self.until(unanswered, "a request for permission")

    def answer(self, action):
        """With "allow" or "reject". Gives the request, answered."""
        question = self.question()
        self.rest(at_most_s=1)
        self.do(action, until=lambda: question in self.wire.answered(question.method), every_s=_SLOW_RETRY_S)
        return question

    def edit(self, name, text):
        """Opens a file of the project, types at its start without saving, and goes back to the thread."""
        self.do("find file")
        self.rest()
        self.type(name)
        self.rest()
        self.press("Return")
        self.until(lambda: Path(name).name in self.title, name)
        self.press("ctrl+Home")
        self.type(text)
        self.do("focus thread")
        self.rest()
