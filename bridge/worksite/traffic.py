"""What became of one command's connections and ports, in words for the model and the user."""

from bridge.network.destinations import Unreached

_MAX_NOTES = 10
_IMPATIENT_S = 2  # Few clients give up sooner.


class Traffic:
    def __init__(self) -> None:
        self.rejected: dict[str, str] = {}  # The hosts that the user has said no to. Clients try again.
        self.has_connected = False
        self.open_ports: set[int] = set()
        self._untold: dict[object, str] = {}
        self._told: set[object] = set()

    @property
    def links(self) -> list[str]:
        return [f"http://localhost:{port}" for port in sorted(self.open_ports)]

    def failed(self, failure: Unreached) -> None:
        self._note(failure.destination.name, f"{failure}.")

    def reject(self, name: str, why: str) -> None:
        self.rejected[name] = why
        self._note(name, f"{name} was refused: {why}. Do not try to reach it in another way.")

    def allowed_after(self, name: str, waited_s: float, *, too_late: bool) -> None:
        if too_late:
            self._note(name, f"The user has allowed {name}, but only after the command had given up. Run it again.")
        elif waited_s > _IMPATIENT_S:
            self._note(name, f"The user took {waited_s:.0f}s to allow {name}. If a client gave up, run it again.")

    def port_opened(self, port: int) -> None:
        self.open_ports.add(port)
        self._note(port, f"The user can open it at http://localhost:{port}.")

    def port_is_taken(self, port: int, why: str) -> None:
        self._note(port, f"The user cannot open its port {port}, because {why}. Have it listen on another.")

    def take_notes(self) -> list[str]:
        notes, self._untold = self._untold, {}
        self._told |= notes.keys()
        return list(notes.values())

    def _note(self, about: object, note: str) -> None:
        if about not in self._told and len(self._untold) < _MAX_NOTES:
            self._untold.setdefault(about, note)
