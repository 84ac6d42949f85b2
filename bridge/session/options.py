"""A session's mode, model, thinking level and file route. Choices are saved at once, and reach rpi when it is idle."""

from bridge.acp.updates import Choice, CurrentMode, Select
from bridge.approvals.modes import MODES, Mode
from bridge.errors import BridgeError
from bridge.rpi.messages import Levels, Model
from bridge.rpi_flags import THINKING_LEVELS
from bridge.session.agent import Agent
from bridge.session.context import Context
from bridge.translate.options import clamp, editor_files_option, model_option, thinking_option

_USUAL_LEVELS = list(THINKING_LEVELS[:5])


def _modes(agent: Agent) -> list[Mode]:
    return list(MODES) if agent.gated else ["bypass"]


def _chosen_model(context: Context, agent: Agent) -> Model:
    return next((model for model in agent.models if model.key == context.record.model), agent.model)


def _levels(model: Model, agent: Agent) -> list[str]:
    if not model.reasoning:  # rpi lists five levels even then.
        return ["off"]
    return (agent.levels if model.key == agent.model.key else None) or _USUAL_LEVELS


def describe(context: Context, agent: Agent) -> list[Select]:
    model = _chosen_model(context, agent)
    levels = _levels(model, agent)
    return [
        Select("mode", "Mode", context.mode, [Choice(mode, *MODES[mode]) for mode in _modes(agent)], "mode"),
        model_option(agent.models, model, context.settings().enabled_models),
        thinking_option(levels, clamp(context.record.thinking_level or agent.state.thinking_level, levels)),
        *[editor_files_option(context.record.editor_files)] * context.editor.client.files,
    ]


def mode_state(context: Context, agent: Agent) -> dict[str, object]:
    modes = [{"id": mode, "name": MODES[mode][0], "description": MODES[mode][1]} for mode in _modes(agent)]
    return {"currentModeId": context.mode, "availableModes": modes}


def choose(context: Context, agent: Agent, option: str, value: object) -> None:
    if option not in ("mode", "model", "thinkingLevel", "thinking", *["editorFiles"] * context.editor.client.files):
        raise BridgeError("unknown_config_option", f"There is no option {option!r}. Use one that the session lists.")
    if not isinstance(value, str):
        raise BridgeError("invalid_config_type", f"The option {option} takes one of its values, as a string.")
    if option == "model":
        if all(model.key != value for model in (*agent.models, agent.model)):
            raise BridgeError("invalid_model", f"rpi has no model {value!r}. Choose one from the list, as provider/id.")
        context.save(model=value)
    elif option == "mode":
        _check(option, value, _modes(agent))
        # Taking rights away must work even with a full disk.
        context.save_if_possible(mode=value)
        context.mode = next(mode for mode in MODES if mode == value)
        context.mode_changed.fire()
        context.editor.show([CurrentMode(value)])
    elif option == "editorFiles":
        _check(option, value, ["on", "off"])
        context.save(editor_files=value == "on")
    else:
        _check(option, value, list(THINKING_LEVELS))
        context.save(thinking_level=value)


def _check(option: str, value: str, allowed: list[str] | list[Mode]) -> None:
    if value not in allowed:
        raise BridgeError("invalid_config_value", f"{option} cannot be {value!r}. Use one of: {', '.join(allowed)}.")


async def apply(context: Context, agent: Agent) -> None:
    """Make an idle rpi match the choices."""
    rpi, model = agent.rpi, _chosen_model(context, agent)
    if context.record.model not in (None, model.key):
        context.voice.notice_once(f"{context.record.model} is not available now, so {model.key} is used.")
    wish = context.record.thinking_level or agent.state.thinking_level
    if model.key != agent.model.key:
        await rpi.do("set_model", provider=model.provider, modelId=model.id)
        agent.state.provider, agent.state.model_id, agent.levels = model.provider, model.id, []
    if not agent.levels:
        agent.levels = (await rpi.ask("get_available_thinking_levels", Levels)).levels
    if (level := clamp(wish, _levels(model, agent))) != agent.state.thinking_level:
        await rpi.do("set_thinking_level", level=level)
        agent.state.thinking_level = level
    routed = context.editor.client.files and context.record.editor_files and rpi.ready.file_io.version == 1
    if routed != agent.editor_files:
        await rpi.do("configure_file_io", readText=routed, writeText=routed)
        agent.editor_files = routed
    # A choice made while we were waiting for rpi stands, and so does a model that may come back.
    record = context.record
    context.save_if_possible(model=record.model or model.key, thinking_level=record.thinking_level or wish)
