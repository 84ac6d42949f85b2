"""A session's mode, model, thinking level and file route. Choices are saved at once, and reach rpi when it is idle."""

from collections.abc import Collection

from bridge.config import Config
from bridge.editor.protocol import Editor, Options
from bridge.errors import BridgeError
from bridge.permissions.permissions import Permissions
from bridge.permissions.ruling import MODES, Mode
from bridge.permissions.trust import Trust
from bridge.rpi.client import RpiClient
from bridge.rpi.messages import Model
from bridge.rpi_flags import THINKING_LEVELS, has_flag
from bridge.session.supervisor import Supervisor
from bridge.store.folder import SessionFolder
from bridge.store.record import Record

_USUAL_LEVELS = list(THINKING_LEVELS[:5])
_MOST_CAREFUL_FIRST: tuple[Mode, ...] = ("plan", "ask", "acceptEdits", "auto", "bypass")


def first_mode(config: Config, record: Record | None) -> Mode:
    """`record` is that of a saved session. `bypass` comes back only if the bridge was started with it."""
    if record is None:
        return config.start_mode
    if config.bypass and has_flag(config.rpi_args, "--no-extensions"):  # No other mode works without the plugin.
        return "bypass"
    saved = saved_mode(record)
    return "ask" if saved == "bypass" and config.start_mode != "bypass" else saved


def saved_mode(record: Record) -> Mode:
    return _mode_named(record.mode) or "ask"


def more_careful(one: Mode, other: Mode) -> Mode:
    return min(one, other, key=_MOST_CAREFUL_FIRST.index)


def _mode_named(name: str) -> Mode | None:
    return next((mode for mode in MODES if mode == name), None)


def clamp(level: str, supported: list[str]) -> str:
    """The level itself, else the nearest one above it, else the nearest one below."""
    place = THINKING_LEVELS.index(level) if level in THINKING_LEVELS else 0
    nearest = (level, *THINKING_LEVELS[place:], *THINKING_LEVELS[place::-1])
    return next((each for each in nearest if each in supported), supported[0])


class SessionOptions:
    """Owns what the editor has been told of the options. The choices themselves are in the record and `Permissions`."""

    def __init__(
        self, folder: SessionFolder, permissions: Permissions, supervisor: Supervisor, trust: Trust, editor: Editor
    ) -> None:
        self._folder = folder
        self._permissions = permissions
        self._supervisor = supervisor
        self._trust = trust
        self._editor = editor
        self._told: Options | None = None

    def tell(self) -> Options:
        """For an answer that carries them all."""
        self._told = self._current()
        return self._told

    def show_changes(self) -> None:
        if self._told != self.tell() and self._told:
            self._editor.show_options(self._told)

    async def choose(self, option: str, value: object) -> None:
        rpi = self._supervisor.latest
        is_known = option in ("mode", "model", "thinkingLevel", "thinking")
        if not is_known and not (option == "editorFiles" and self._editor.files):
            raise BridgeError(
                "unknown_config_option", f"There is no option {option!r}. Use one that the session lists."
            )
        if not isinstance(value, str):
            raise BridgeError("invalid_config_type", f"The option {option} takes one of its values, as a string.")
        if option == "model":
            if not self.has_model(value):
                raise BridgeError(
                    "invalid_model", f"rpi has no model {value!r}. Choose one from the list, as provider/id."
                )
            await self._folder.save(model=value)
        elif option == "mode":
            mode = _mode_named(_one_of(option, value, _modes(rpi)))
            assert mode
            self._permissions.set_mode(mode)
            await self._keep_mode()
        elif option == "editorFiles":
            await self._folder.save(editor_files=_one_of(option, value, ("on", "off")) == "on")
        else:
            await self._folder.save(thinking_level=_one_of(option, value, THINKING_LEVELS))

    async def mode_switched(self) -> None:
        self.show_changes()
        await self._keep_mode()

    def has_model(self, key: object) -> bool:
        rpi = self._supervisor.latest
        return any(model.key == key for model in (*rpi.models, rpi.model))

    async def apply(self, rpi: RpiClient) -> None:
        """Make an idle rpi match the choices."""
        record, model = self._folder.record, self._chosen_model(rpi)
        if record.model not in (None, model.key):
            self._editor.notice_once(f"{record.model} is not available now, so {model.key} is used.")
        wish = record.thinking_level or rpi.state.thinking_level
        await rpi.choose_model(model)
        await rpi.choose_thinking_level(clamp(wish, levels_of(model, rpi)))
        # A choice made while we were waiting for rpi stands, and so does a model that may come back.
        record = self._folder.record
        await self._folder.save_if_possible(
            model=record.model or model.key, thinking_level=record.thinking_level or wish, mode=self._permissions.mode
        )

    async def _keep_mode(self) -> None:
        self._editor.show_mode(self._permissions.mode)
        # Taking rights away must work even with a full disk.
        await self._folder.save_if_possible(mode=self._permissions.mode)

    def _chosen_model(self, rpi: RpiClient) -> Model:
        return next((model for model in rpi.models if model.key == self._folder.record.model), rpi.model)

    def _current(self) -> Options:
        rpi, record = self._supervisor.latest, self._folder.record
        model = self._chosen_model(rpi)
        levels = levels_of(model, rpi)
        return Options(
            mode=self._permissions.mode,
            modes={mode: MODES[mode] for mode in _modes(rpi)},
            model=model,
            models=rpi.models,
            preferred_models=self._trust.project.settings.enabled_models,
            thinking_level=clamp(record.thinking_level or rpi.state.thinking_level, levels),
            thinking_levels=levels,
            editor_files=record.editor_files if self._editor.files else None,
        )


def _modes(rpi: RpiClient) -> list[Mode]:
    return list(MODES) if rpi.has_plugin else ["bypass"]


def levels_of(model: Model, rpi: RpiClient) -> list[str]:
    if not model.reasoning:  # rpi lists five levels even then.
        return ["off"]
    return (rpi.levels if model.key == rpi.model.key else None) or _USUAL_LEVELS


def _one_of(option: str, value: str, allowed: Collection[str]) -> str:
    if value not in allowed:
        raise BridgeError("invalid_config_value", f"{option} cannot be {value!r}. Use one of: {', '.join(allowed)}.")
    return value
