"""Fitting pictures off the event loop, with Pillow loaded only when one needs it."""

from functools import partial

import anyio.to_thread

from bridge.frozen import bundle
from bridge.prompt.blocks import Draft
from bridge.prompt.pictures import fit_pictures
from bridge.rpi.content import Picture
from bridge.rpi.messages import PromptLimits
from bridge.session.agent import Agent


def _shrink(data: bytes, budget: int, limits: PromptLimits) -> tuple[bytes, str]:
    try:
        with bundle.late_imports():
            from bridge.prompt.shrinking import shrink
    except bundle.RestartNeeded as error:
        raise ValueError(str(error)) from None
    return shrink(data, budget, limits)


async def fit(draft: Draft, agent: Agent, no_pictures: str | None = None) -> None:
    if any(isinstance(part, Picture) for part in draft.parts):
        limits, why = agent.rpi.ready.prompt_content, no_pictures or agent.why_no_pictures
        await anyio.to_thread.run_sync(partial(fit_pictures, draft, limits, _shrink, no_pictures=why))
