"""What the model has yet to hear of jobs. It is kept in the record, because jobs die with a bridge that is killed."""

from bridge.store.folder import SessionFolder
from bridge.worksite.jobs import Job


def next_number(folder: SessionFolder) -> int:
    """Numbers go on from those of earlier bridges, which the model still knows."""
    return folder.record.last_job + 1


async def begin(folder: SessionFolder, job: Job) -> None:
    """Until the job ends, the record holds what the next bridge must say of it."""
    gone = f"{job.title} is gone, because jobs end when their thread is closed, moved or forked."
    await folder.save_if_possible(last_job=job.number, job_notes=folder.record.job_notes | {job.number: gone})


async def end(folder: SessionFolder, job: Job, remarks: list[str] | None) -> None:
    """Its owner is told, unless `remarks` is None because the result of a call is about to say the same."""
    notes = {number: note for number, note in folder.record.job_notes.items() if number != job.number}
    if job.owner and remarks is not None:
        ended = " ".join(
            filter(None, [f"Job {job.number} {job.status}. Its output is in {job.output.log.path}.", *remarks])
        )
        notes[job.number] = ended
        job.owner.tell(ended)
    await folder.save_if_possible(job_notes=notes)


def unheard(folder: SessionFolder, jobs: list[Job]) -> list[str]:
    """`jobs` are those of this bridge. `Notes` takes a note out of the record once the model has it."""
    running = {job.number for job in jobs if not job.ended.is_set()}
    return [note for number, note in folder.record.job_notes.items() if number not in running]


def still_running(jobs: list[Job]) -> list[str]:
    return [f"{job.title} is running. Its output goes to {job.output.log.path}." for job in jobs if not job.ending]
