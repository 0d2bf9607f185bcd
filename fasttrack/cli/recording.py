"""The loop that `detect` and `track` share: results to files, window, bar and closing line."""

from __future__ import annotations

import sys
from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from contextlib import ExitStack, closing, nullcontext, suppress
from pathlib import Path
from time import perf_counter
from typing import Any, TypeVar

from fasttrack.cli.jobs.options import JobOptions
from fasttrack.cli.jobs.runner import JobRunner
from fasttrack.cli.progress import progress_bar
from fasttrack.cli.window import Window
from fasttrack.core.errors import USER_ERRORS
from fasttrack.core.pool import check_wanted
from fasttrack.io.damage import DamagedSpan
from fasttrack.io.outputs import ResultWriter
from fasttrack.io.step import Step
from fasttrack.io.video import DamagedVideoError, TimedFrame, VideoReader

# More would scroll the totals away; --review has them all.
MAX_DAMAGE_SHOWN = 10

Frames = Generator[TimedFrame, None, None]
_Self = TypeVar("_Self", bound="Recorder")


class WatchedReader(VideoReader):
    """A reader that adds up how long its caller waits for frames."""

    waited_seconds = 0.0

    def between(self, start: int, stop: int | None) -> Frames:
        return self._watch(super().between(start, stop))

    def backwards(self, start: int, stop: int) -> Frames:
        return self._watch(super().backwards(start, stop))

    def _watch(self, frames: Frames) -> Frames:
        with closing(frames):
            asked = perf_counter()
            for timed in frames:
                self.waited_seconds += perf_counter() - asked
                yield timed
                asked = perf_counter()


class Recorder:
    """Takes one video's steps through its jobs to its outputs.

    Call `record`, or `write` inside a `with` block.

    Args:
        reader: The video.
        outputs: The files to write, which the caller has checked.
        jobs: What to make of the boxes; nothing by default.
        show: Whether to show the pictures in a window.
        writing: Further arguments of `ResultWriter`.

    Attributes:
        seconds: The time of the whole run, once it has ended.
        write_seconds: How much of that went on the jobs and on waiting for the writers.
    """

    def __init__(
        self,
        reader: VideoReader,
        outputs: Sequence[Path],
        jobs: JobRunner | None = None,
        *,
        show: bool = False,
        **writing: Any,
    ) -> None:
        self._reader, self._jobs = reader, jobs or JobRunner(JobOptions(), reader)
        custom = self._jobs.writers | writing.pop("custom", {})
        self._writer = ResultWriter(outputs, source=reader, custom=custom, **writing)
        self._show, self._is_first = show, True
        self._window: Window | None = None
        self._stack = ExitStack()
        self._began = self._waited_before = 0.0
        self._index: int | None = None
        self.seconds = self.write_seconds = 0.0

    @property
    def frames(self) -> int:
        """How many frames have been written."""
        return self._writer.frames_written

    @property
    def read_seconds(self) -> float:
        """The time spent waiting for frames, if the reader keeps it."""
        return getattr(self._reader, "waited_seconds", 0.0) - self._waited_before

    @property
    def compute_seconds(self) -> float:
        """The time that went neither on reading nor on writing."""
        return max(self.seconds - self.read_seconds - self.write_seconds, 0.0)

    def __enter__(self: _Self) -> _Self:
        self._began = perf_counter()
        self._waited_before = getattr(self._reader, "waited_seconds", 0.0)
        with ExitStack() as stack:
            self._window = stack.enter_context(closing(Window())) if self._show else None
            stack.enter_context(self._writer)
            stack.push(self._finish_jobs)
            self._stack = stack.pop_all()
        return self

    def write(self, step: Step) -> None:
        """Add the next step. Raises KeyboardInterrupt when the user quits the window."""
        began = perf_counter()
        if self._is_first:
            self._is_first = False
            self._jobs.check_fit(step)
        for ready in self._jobs.push(step):
            self._put(ready)
            if self._window and not self._window.show(ready.plot()):
                raise KeyboardInterrupt
        self.write_seconds += perf_counter() - began

    def __exit__(self, *error: Any) -> None:
        began = perf_counter()
        self._stack.__exit__(*error)
        self.write_seconds += perf_counter() - began
        self.seconds = perf_counter() - self._began

    def record(
        self,
        steps: Generator[Step, None, None],
        total: int | None,
        bar: bool = True,
        observe: Callable[[Step], None] = lambda step: None,
    ) -> None:
        """The whole `with` block: pass each of about `total` steps to `observe`, and write it.

        A run that is cut short leaves partial files and says so. A camera or a stream has no end
        of its own, so there Ctrl-C completes the run.
        """
        progress = progress_bar(Path(self._reader.name).name, total, enabled=bar)
        try:
            with self, closing(steps), progress as advance:
                try:
                    for step in steps:
                        check_wanted()
                        observe(step)
                        self.write(step)
                        advance()
                except KeyboardInterrupt:
                    if not self._reader.is_live or self._is_first:
                        raise
        except (KeyboardInterrupt, OSError) as error:
            if self._index is None:
                raise
            names = ", ".join(map(str, self._writer.partial_paths))
            kept = f"; the results so far are in {names}" if names else ""
            if isinstance(error, KeyboardInterrupt):
                stop = f"interrupted after frame {self._index}"
                print(f"{self._reader.name}: {stop}{kept}", file=sys.stderr)
                raise
            place = "" if isinstance(error, DamagedVideoError) else f" near frame {self._index}"
            raise OSError(f"{error}{place}{kept}") from error

    def closing_line(self, findings: Iterable[str], stage_seconds: Mapping[str, float]) -> str:
        """The rate, what was found and each stage's time a frame; below that, any counts."""
        stages = {"read": self.read_seconds, **stage_seconds, "write": self.write_seconds}
        frames = max(self.frames, 1)
        times = ", ".join(f"{name} {1000 * s / frames:.2f}" for name, s in stages.items())
        rate = f"{count(self.frames, 'frame')} in {self.seconds:.1f} s"
        rate += f" ({self.frames / self.seconds:.1f} fps)"
        losses = {"dropped frame": self._reader.dropped_frames}
        losses["reconnection"] = self._reader.reconnections
        rate += f" from {count(len(self._reader.parts), 'file')}" * self._reader.is_joined
        parts = [rate, *findings, *(count(n, noun) for noun, n in losses.items() if n)]
        line = f"{', '.join(parts)}{self._describe_damage()}; ms a frame: {times}"
        return "\n".join([line, *self._jobs.describe()])

    def checked(self, closing_line: str) -> str:
        """The line, or if joined files were faulty, `RuntimeError` once it has been printed."""
        if faults := self._reader.faults:
            print(closing_line, flush=True)
            raise RuntimeError(
                f"{count(len(faults), 'file')} could not be read in full, first of all"
                f" {next(iter(faults))}; the outputs hold the rest"
            )
        return closing_line

    def _describe_damage(self) -> str:
        first, last = self._reader.start, self._index or 0
        spans = [
            DamagedSpan(max(a, first), min(b, last))
            for a, b in self._reader.damage.spans()
            if first <= b and a <= last
        ]
        if not spans:
            return ""
        total = count(sum(b - a + 1 for a, b in spans), "damaged frame")
        more = f" and {len(spans) - MAX_DAMAGE_SHOWN} more" * (len(spans) > MAX_DAMAGE_SHOWN)
        return f", {total} ({', '.join(map(str, spans[:MAX_DAMAGE_SHOWN]))}{more})"

    def _put(self, step: Step) -> None:
        self._writer.write(step)
        self._index = step.index

    def _finish_jobs(self, kind: type[BaseException] | None, *_: Any) -> None:
        # After a fault, that fault is the one to report, but what is held is still worth keeping.
        with suppress(*USER_ERRORS) if kind else nullcontext():
            for step in self._jobs.finish():
                self._put(step)


def count(number: int, noun: str) -> str:
    """``1 frame``, ``2 frames``."""
    return f"{number} {noun}{'' if number == 1 else 's'}"
