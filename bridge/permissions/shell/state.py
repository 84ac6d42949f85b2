"""The shell's folder and variables. We cannot know which commands fail, so a part may start in several states."""

from dataclasses import dataclass, replace

from bridge.permissions.shell.parts import Argument


@dataclass(frozen=True)
class State:
    """What a part inherits from the parts before it."""

    folder: str  # As bash spells it, which is how `cd ..` leaves it.
    variables: frozenset[tuple[str, Argument]] = frozenset()
    is_guess: bool = False  # The shell may have left the folder in a way that we do not follow.

    def setting(self, name: str, value: Argument) -> "State":
        return replace(self, variables=frozenset({**dict(self.variables), name: value}.items()))

    def forgetting(self, names: set[str]) -> "State":
        return replace(self, variables=frozenset(pair for pair in self.variables if pair[0] not in names))


States = frozenset[State]


def in_order(states: States) -> list[State]:
    return sorted(states, key=lambda state: state.folder)


def guessing(states: States) -> States:
    return frozenset(replace(state, is_guess=True) for state in states)


def after_unfollowed(before: States, after: States) -> States:
    """The states after commands that may have run any number of times, if one run would lead to `after`."""
    moved = {(state.folder, state.is_guess) for state in after} != {(state.folder, state.is_guess) for state in before}
    old, new = ({pair for state in states for pair in state.variables} for states in (before, after))
    changed = {name for name, _ in old ^ new}
    return frozenset(state.forgetting(changed) for state in (guessing(before) if moved else before))
