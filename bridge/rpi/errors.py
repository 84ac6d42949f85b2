"""How rpi fails."""


class RpiError(Exception): ...


class Unavailable(RpiError):
    """rpi is missing, too old or silent. The message names the remedy."""


class Refused(RpiError):
    """rpi answered a command with an error."""


class TooLong(Refused):
    """The command would not fit one line, so it was not sent."""


class Exited(RpiError):
    def __init__(self, status: int, stderr: str, *, was_ready: bool) -> None:
        last_lines = " | ".join(line for line in stderr.splitlines()[-6:] if line.strip())
        ending = f"was ended by signal {-status}" if status < 0 else f"exited with status {status}"
        super().__init__(f"rpi {ending}: {last_lines}" if last_lines else f"rpi {ending}")
        self.stderr = stderr
        self.was_ready = was_ready
