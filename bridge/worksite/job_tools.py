"""The `wait_job` and `stop_job` tools."""

import math

from bridge.markdown import paragraphs
from bridge.tools.bash import WaitRequest, seconds
from bridge.tools.running import Owner
from bridge.tools.tool import CallFailed, ToolOutput
from bridge.worksite.jobs import Job
from bridge.worksite.worksite import Worksite


async def stop_job(worksite: Worksite, agent: Owner, number: int) -> ToolOutput:
    """It reaches only the agent's own jobs, and so needs no approval."""
    job = _find(worksite.jobs, number)
    if job.owner is not agent:
        raise CallFailed(f"Job {number} is another agent's, so you cannot stop it.")
    with job.watched_by(agent):
        await job.stop()
    printed, _ = await job.wait(agent, "", math.inf)
    return await _result(worksite, job, printed, f"Job {number} {job.status}.")


async def wait_job(worksite: Worksite, agent: Owner, request: WaitRequest) -> ToolOutput:
    await worksite.running.wait_for_turn(agent, may_write=True)  # The call before may be about to become that job.
    job = _find(worksite.jobs, request.job)
    with job.watched_by(agent):
        printed, found = await job.wait(agent, request.until, request.timeout_s)
    said = f"Job {job.number} {job.status}. {job.why_protected}".rstrip()
    if request.until:
        said += " It has printed that text." if found else " It has not printed that text."
    if not found and not job.ending:
        said += f" The wait ended after {seconds(request.timeout_s)}s."
    return await _result(worksite, job, printed, said)


def _find(jobs: list[Job], number: int) -> Job:
    if job := next((job for job in jobs if job.number == number), None):
        return job
    running = ", ".join(str(job.number) for job in jobs if not job.ending) or "none"
    raise CallFailed(f"There is no job {number}. Running jobs: {running}.")


async def _result(worksite: Worksite, job: Job, printed: str, said: str) -> ToolOutput:
    notes = await worksite.withheld(job, printed, worksite.tracker.unheld())
    return ToolOutput([paragraphs(printed, said, *(f"[{note}]" for note in notes))])
