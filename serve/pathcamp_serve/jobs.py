"""The ingress's record of slide jobs. Serve queues and places the work; this only follows it."""

import asyncio
import contextvars
import logging
import secrets
from collections import deque

from pathcamp_serve.answer_log import AnswerLog
from pathcamp_serve.messages import Engines, Failure, Finished, Job, Tiles, Unavailable, Work
from pathcamp_serve.metrics import Metrics
from pathcamp_serve.settings import Slides

logger = logging.getLogger("ray.serve")


class Jobs:
    """For one event loop."""

    def __init__(self, engines: Engines, slides: Slides, metrics: Metrics, log: AnswerLog | None) -> None:
        self._engines, self._slides, self._metrics, self._log = engines, slides, metrics, log
        self._jobs: dict[str, Job] = {}
        self._unfinished: dict[str, asyncio.Task[None]] = {}
        self._ended: deque[str] = deque()

    def start(self, work: Work, caller: str | None) -> Job:
        if len(self._unfinished) >= self._slides.max_jobs:
            most = self._slides.max_jobs
            raise Unavailable(f"The queue is full, at {most} jobs (PATHCAMP_MAX_JOBS). Send the job again.")
        job = Job(id=secrets.token_hex(16), state="queued")
        self._jobs[job.id] = job
        # In the request's own context, Serve would end the work with the request.
        following = asyncio.create_task(self._follow(job.id, work, caller), context=contextvars.Context())
        self._unfinished[job.id] = following
        self._metrics.job_started()
        return job

    def get(self, job_id: str) -> Job | None:
        return self._jobs.get(job_id)

    def cancel(self, job_id: str) -> None:
        """A job that has ended stays as it is."""
        if following := self._unfinished.get(job_id):
            following.cancel()
            self._end(job_id, state="cancelled")

    async def _follow(self, job_id: str, work: Work, caller: str | None) -> None:
        seconds = self._slides.max_job_seconds
        try:
            async with asyncio.timeout(seconds):
                ending = await self._ending(job_id, work)
            if isinstance(ending, Finished) and self._log:
                await asyncio.to_thread(self._log.record, caller, [(ending.input_sha256, ending.answers)])
        except TimeoutError:
            ending = Failure(detail=f"The job did not end within {seconds:g} seconds (PATHCAMP_MAX_JOB_SECONDS).")
        except Unavailable as error:
            ending = Failure(detail=str(error))
        except Exception as error:  # the job would otherwise seem to run for ever
            logger.error("Following a job failed with %s", type(error).__name__)
            ending = Failure(detail=f"The job failed with {type(error).__name__}.")
        if isinstance(ending, Finished):
            self._metrics.count_answers(ending.answers)
            self._end(job_id, state="done", answers=ending.answers)
        else:
            self._end(job_id, state="failed", detail=ending.detail)

    async def _ending(self, job_id: str, work: Work) -> Finished | Failure:
        ending: Finished | Failure = Failure(detail="The job's replica gave no answer.")
        async for news in self._engines.run(work):
            if not isinstance(news, Tiles):
                ending = news
            elif job_id in self._unfinished:
                self._change(job_id, state="running", tiles_done=news.done, tiles_total=news.total)
        return ending

    def _change(self, job_id: str, **changes: object) -> None:
        self._jobs[job_id] = self._jobs[job_id].model_copy(update=changes)

    def _end(self, job_id: str, **changes: object) -> None:
        if self._unfinished.pop(job_id, None):
            self._change(job_id, **changes)
            self._metrics.job_ended(self._jobs[job_id].state)
            self._ended.append(job_id)
            if len(self._ended) > self._slides.kept_jobs:
                del self._jobs[self._ended.popleft()]
