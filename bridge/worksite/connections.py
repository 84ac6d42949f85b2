"""Who may reach what: the gatekeeper between confined commands' network and the user's permissions."""

import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from pathlib import Path

import anyio
from anyio.abc import TaskGroup
from anyio.to_thread import run_sync

from bridge.editor.protocol import Editor, Topic
from bridge.host.tasks import Signal, background
from bridge.markdown import fenced, unmistakable
from bridge.network.destinations import Destination, Unreached
from bridge.network.network import Network, PortEvent
from bridge.permissions.actions import Connect
from bridge.permissions.permissions import Expired, Permissions
from bridge.sandbox.backend import Backend
from bridge.worksite import own_ports
from bridge.worksite.jobs import Job

_MAX_REJECTED = 3  # After that, a command's further hosts are refused unasked.
_MAX_COMMAND_CHARS = 2000
_BETWEEN_TURNS = "between turns, a job reaches only the hosts that are always allowed"


class Connections:
    """Owns the network, which is made when a command may come to connect, and the open questions about hosts.

    `named_in_settings` gives the texts that may name a port of the user's, besides rpi's own settings.
    """

    def __init__(
        self,
        env: Mapping[str, str],
        agent_dir: Path,
        named_in_settings: Callable[[], Iterable[str]],
        permissions: Permissions,
        editor: Editor,
        in_turn: Callable[[], bool],
    ) -> None:
        self._env = env
        self._read_ports = lambda: own_ports.in_settings(env, agent_dir, named_in_settings())
        self._permissions = permissions
        self._editor = editor
        self._in_turn = in_turn
        self._proxy_ports = own_ports.of_proxies(env)
        self._kept_closed: dict[Job, frozenset[int]] = {}  # For each job whose other ports may open.
        self._tasks: TaskGroup | None = None
        self._network: Network | None = None
        self._starting = anyio.Lock(fast_acquire=True)
        self._jobs: dict[str, Job] = {}
        self._questions: dict[tuple[Job, str], anyio.CancelScope] = {}
        self._expired = False
        self._changed = Signal()

    async def serve(self) -> None:
        """Every connection and port ends with this task."""
        async with background() as self._tasks:
            self._changed.fire()
            while True:
                mode = self._permissions.mode
                await self._permissions.mode_changed.until(lambda: self._permissions.mode != mode)  # noqa: B023
                await self._refresh()

    async def _network_of(self, backend: Backend) -> Network:
        async with self._starting:
            await self._changed.until(lambda: self._tasks)
            assert self._tasks
            self._network = self._network or await backend.network(self._tasks, self, self._env)
            return self._network

    def start_early(self, backend: Backend) -> None:
        async def start() -> None:
            with suppress(OSError):  # The first command meets it again, and reports it.
                await (await self._network_of(backend)).start()

        if self._tasks:
            self._tasks.start_soon(start)

    async def begin(self, job: Job, backend: Backend) -> tuple[dict[str, str], int]:
        """Gives the variables that lead the command to the proxy, and the proxy's port. Raises `OSError`."""
        network = await self._network_of(backend)
        self._jobs[name := str(id(job))] = job
        variables = await network.begin(name, job.request.hosts)
        assert network.proxy
        return variables, network.proxy.port

    def end(self, job: Job) -> None:
        if self._network and (name := str(id(job))) in self._jobs:
            self._network.end(name)
            del self._jobs[name]
            self._kept_closed.pop(job, None)

    async def open_ports(self, job: Job) -> None:
        """For a command that has become a job. One that was started in `plan` cannot write, and opens none."""
        if job.access and job.access.writes_workspace:
            self._kept_closed[job] = await run_sync(self._read_ports)
            with job.watched_by(job.owner):
                await self._refresh()

    async def _refresh(self) -> None:
        if self._network and self._jobs:
            with suppress(OSError):
                await self._network.refresh()

    def topic(self, command: str, asking: Job | None = None) -> Topic:
        """The ruling gives it its title."""
        jobs = ", ".join(str(job.number) for job in self._jobs.values() if job.number and job is not asking)
        shown = unmistakable(command[:_MAX_COMMAND_CHARS]) + ("…" if command[_MAX_COMMAND_CHARS:] else "")
        shared = f"\n\nThe running job{'s' * (',' in jobs)} {jobs} could use this too." if jobs else ""
        return Topic("", fenced(shown, "sh") + shared)

    async def answered(self, job: Job | None = None) -> None:
        """Waits for the questions about that command, or about any. Raises `Expired`."""
        await self._changed.until(lambda: not any(job in (None, asking) for asking, _ in self._questions))
        if self._expired:
            raise Expired

    def end_turn(self) -> None:
        self._permissions.rules.for_turn, self._expired = (), False
        for question in self._questions.values():
            question.cancel()

    # What the network asks.

    async def judge(self, to: Destination, command: str | None) -> str | None:
        if not (job := self._job(command)):
            return "the command has ended"
        traffic, action = job.traffic, Connect((to.name,))
        ruling = await job.call.rule(action, None)
        while ruling.verdict == "ask" and to.name not in traffic.rejected and self._in_turn():
            if len(traffic.rejected) >= _MAX_REJECTED:
                return "the user has rejected several of this command's hosts"
            await self._wait_for_answer(job, to.name)
            ruling = await job.call.rule(action, None)
        if ruling.verdict == "allow":
            traffic.has_connected = True
            return None
        if ruling.verdict == "refuse":
            return ruling.why[:1].lower() + ruling.why[1:].rstrip(".")
        if to.name not in traffic.rejected and job.number:
            self._editor.notice_once(
                f"Job {job.number} could not reach {to.name}, because {_BETWEEN_TURNS}. "
                f"To allow it, use /permissions allow --host {to.name}"
            )
        return traffic.rejected.get(to.name, _BETWEEN_TURNS)

    def is_reserved(self, port: int) -> bool:
        return port in self._proxy_ports

    def may_open(self, port: int, command: str | None) -> bool:
        job = self._job(command)
        if not job or job not in self._kept_closed or self._permissions.mode == "plan":
            return False
        if port in self._kept_closed[job]:
            self._keep_closed(job, port, "it is set aside for the model's provider, a proxy or an MCP server")
        return port not in self._kept_closed[job]

    def report(self, event: Unreached | PortEvent, command: str | None) -> None:
        if not (job := self._job(command)):
            return
        if isinstance(event, Unreached):
            job.traffic.failed(event)
        elif event.state == "taken":
            self._keep_closed(job, event.port, "another program has that port")
        elif event.state == "open":
            job.traffic.port_opened(event.port)
            job.call.show_links(job.traffic.links)
        else:
            job.traffic.open_ports.discard(event.port)
        _tell(job)

    def _keep_closed(self, job: Job, port: int, why: str) -> None:
        job.traffic.port_is_taken(port, why)
        _tell(job)
        self._editor.notice_once(f"You cannot open port {port} of job {job.number}, because {why}.")

    def _job(self, command: str | None) -> Job | None:
        """If it could be any, it is taken for the one with the fewest rights."""
        if command:
            return self._jobs.get(command)
        jobs = self._jobs.values()
        return min(jobs, key=lambda job: (bool(job.access and job.access.writes_workspace), job.number), default=None)

    async def _wait_for_answer(self, job: Job, name: str) -> None:
        """The question outlives a client that gives up, so that the user's answer is not wasted."""
        if (job, name) not in self._questions:
            assert self._tasks
            self._questions[job, name] = anyio.CancelScope()
            self._tasks.start_soon(self._ask, job, name)
        await self._changed.until(lambda: (job, name) not in self._questions)

    async def _ask(self, job: Job, name: str) -> None:
        began = time.monotonic()
        try:
            with self._questions[job, name], job.clock_stopped():
                if await job.call.may(Connect((name,)), self.topic(job.request.command, job)):
                    job.traffic.allowed_after(name, time.monotonic() - began, too_late=job.gone.is_set())
                else:
                    job.traffic.reject(name, "the user did not allow it")
        except Expired:
            self._expired = True
            job.traffic.reject(name, "nobody answered")
        finally:
            _tell(job)
            del self._questions[job, name]
            self._changed.fire()


def _tell(job: Job) -> None:
    """A command's notes go in its result, and so do a job's while a call waits for it."""
    if job.number and job.owner and not job.watchers and (notes := job.traffic.take_notes()):
        job.owner.tell(f"About job {job.number}: {' '.join(notes)}")
