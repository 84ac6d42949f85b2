"""What the model and the user read about a command."""

from bridge.conversation.output import NO_OUTPUT
from bridge.markdown import paragraphs
from bridge.tools.tool import ToolOutput
from bridge.worksite.jobs import Job, JobEnding
from bridge.worksite.refusals import HOW_TO_LEAVE


def not_started(job: Job, error: OSError) -> ToolOutput:
    text = paragraphs(f"The command could not be started: {error}", HOW_TO_LEAVE if job.access else "")
    return ToolOutput([text], failed=True)


def result_of(job: Job, exit_code: int | None, printed: str, notes: list[str]) -> ToolOutput:
    """`exit_code` is the shell's, which says nothing of what it left running."""
    failure, goes_on = _failure(job, exit_code), ""
    if job.number:
        what = "The command is running" if exit_code is None else "What the command started is still running"
        log = f"Its output goes to {job.output.log.path}, which you can `read`."
        notes = [f"{what} as job {job.number}. {log} `wait_job` waits for it, and `stop_job` ends it.", *notes]
        goes_on = f"It goes on as job {job.number}. /jobs lists and stops jobs."
    return ToolOutput(
        [paragraphs(printed, failure, *(f"[{note}]" for note in notes)) or NO_OUTPUT],
        failed=bool(failure),
        exit_code=exit_code,
        remark="\n".join(filter(None, (job.output.log.mention if job.output.is_long else "", failure, goes_on))),
    )


def _failure(job: Job, exit_code: int | None) -> str:
    """In rpi's words. Empty if the command has not failed."""
    if job.number or job.ending is JobEnding.EXITED:
        return f"Command exited with code {exit_code}" if exit_code else ""
    if job.why_protected:
        return f"Command aborted. {job.why_protected}"
    return "Command aborted" if job.ending is JobEnding.STOPPED else f"Command {job.status}"
