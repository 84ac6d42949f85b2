"""Whether rpi's settings for compacting suit the model. Its defaults assume a large context."""

from bridge.config import Config
from bridge.rpi.client import RpiClient

_OWN_TOKENS = 3000  # The system prompt and the tools, which no compaction shrinks.
_SMALLEST_WINDOW = 4096


def reserve_advice(rpi: RpiClient, config: Config) -> str:
    """What to set, if even a compacted conversation would be past rpi's threshold. `rpi.state` must be up to date."""
    window, context = rpi.model.context_window, rpi.state.context
    if not (window and context and context.compaction_enabled) or context.threshold is None:
        return ""
    if window < _SMALLEST_WINDOW:
        return f"{rpi.model.key} has a context of {window:,} tokens. Give it at least {_SMALLEST_WINDOW:,}."
    if context.threshold >= _OWN_TOKENS + context.keep_recent_tokens:
        return ""
    return (
        f"rpi will compact again and again, because its settings do not suit the {window:,} tokens of {rpi.model.key}. "
        f"Add this to {config.agent_dir / 'settings.json'}: "
        f'`"compaction": {{"reserveTokens": {window // 8}, "keepRecentTokens": {window // 8}}}`'
    )
