"""A cancel that comes while `/undo` is moving files."""

import pytest

from bridge.checkpoints.checkpoints import Checkpoints

pytestmark = pytest.mark.anyio


async def test_an_undo_that_a_cancel_came_too_late_for_says_what_it_did(stage, monkeypatch):
    await stage.whole_turn()
    apply = Checkpoints.apply

    async def cancelled_meanwhile(self, plan, navigate, **options):
        async def cancel(entry_id):
            stage.session.turns.cancel()

        return await apply(self, plan, cancel, **options)

    monkeypatch.setattr(Checkpoints, "apply", cancelled_meanwhile)
    assert await stage.prompt("/undo").ended() == "cancelled"
    assert "Took back" in str(stage.peer.updates)
