"""Jobs that need to see a few frames ahead."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import defaultdict, deque
from collections.abc import Callable, Generator, Iterable

import numpy as np

from fasttrack.core.frames import to_bgr8
from fasttrack.io.run import Run
from fasttrack.io.step import Step

# Each frame ahead is held in memory: this many are 750 MB at 1080p.
MAX_FRAMES_AHEAD = 120


def check_reach(frames: int) -> None:
    """Raise unless a job may look this many frames ahead."""
    if not isinstance(frames, int | np.integer) or not 0 <= frames <= MAX_FRAMES_AHEAD:
        raise ValueError(f"can look 0 to {MAX_FRAMES_AHEAD} whole frames ahead, got {frames!r}")


class Lookahead(ABC):
    """Holds each step back until `frames` more have come. Positions count steps from 0."""

    def __init__(self, frames: int) -> None:
        self.frames = int(frames)
        self._held: deque[Step] = deque()
        self._count = 0

    def push(self, step: Step) -> list[Step]:
        """Take in the next step, and give the one whose wait is over, if any."""
        self._take(step, self._count)
        # The source may write its next frame into the same buffer.
        self._held.append(
            step._replace(frame=to_bgr8(step.frame).copy()) if step.is_loaded else step
        )
        self._count += 1
        return [self._release()] if len(self._held) > self.frames else []

    def flush(self) -> Generator[Step, None, None]:
        """Give the steps that are still held."""
        while self._held:
            yield self._release()

    def _release(self) -> Step:
        position = self._count - len(self._held)
        return self._finish(self._held.popleft(), position)

    @abstractmethod
    def _take(self, step: Step, position: int) -> None:
        """Note the boxes of a step as it comes in."""

    @abstractmethod
    def _finish(self, step: Step, position: int) -> Step:
        """The result for a step. If its frame is loaded, that is a BGR copy that may be changed."""


def apply(steps: Iterable[Step], new_job: Callable[[], Lookahead]) -> Run:
    """All of `steps`, finished by a job for each source, since each has its own ids and pictures.

    If they end in an error, it is raised after the last one.
    """
    new_job()  # Reports a mistake in its options now.
    return Run(_finished(steps, defaultdict(new_job)))


def _finished(steps: Iterable[Step], jobs: dict[object, Lookahead]) -> Generator[Step, None, None]:
    try:
        for step in steps:
            yield from jobs[step.source].push(step)
    except Exception:
        yield from (step for job in jobs.values() for step in job.flush())
        raise
    finally:
        if isinstance(steps, Generator):
            steps.close()
    yield from (step for job in jobs.values() for step in job.flush())
