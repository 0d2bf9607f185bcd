"""Links what was observed, and gives each frame's step once its future is known."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Generator, Iterable
from contextlib import closing
from time import perf_counter

from fasttrack.core.arrays import FrameLike
from fasttrack.core.frames import as_frame
from fasttrack.io.step import Step
from fasttrack.keyframes.loop import KeyframeLoop
from fasttrack.keyframes.offline.frame_store import FrameStore
from fasttrack.keyframes.offline.observer import TABLE_FRAMES, Observer
from fasttrack.keyframes.results import ExtraColumns, as_objects
from fasttrack.keyframes.sources import TimedFrames
from fasttrack.linking.offline import Block, OfflineLinker
from fasttrack.linking.table import ObservationTable

Steps = Generator[Step, None, None]
# From a frame's number to its picture, or to a function that gives that.
Pictures = Callable[[int], FrameLike | Callable[[], FrameLike]]


class OfflineDriver:
    """Turns the observations of one video into steps.

    Args:
        loop: That of the video, or of its first segment. It has the settings and the totals.
        extras: The further columns of the detections, which the observers add to.
    """

    def __init__(self, loop: KeyframeLoop, extras: ExtraColumns) -> None:
        self._loop, self._extras = loop, extras
        linker = loop.linker
        self._linker = OfflineLinker(linker.model, linker.memory, loop.min_confidence, loop.totals)

    def steps(
        self,
        tables: Generator[ObservationTable, None, None],
        pictures: Pictures,
        is_full: Callable[[], bool] = bool,
    ) -> Steps:
        """If `tables` raises, the frames that were observed whole are given first.

        While `is_full`, frames leave early, with less of the future than usual.
        """
        with closing(tables):
            while True:
                try:
                    table = next(tables, None)
                except (Exception, KeyboardInterrupt):
                    yield from self._release(self._linker.flush, pictures)
                    raise
                if table is None:
                    break
                yield from self._release(lambda table=table: self._linker.add(table), pictures)  # type: ignore[misc]
                if is_full():
                    yield from self._release(lambda: self._linker.flush(0.5), pictures)
        yield from self._release(self._linker.flush, pictures)

    def hand_back(self, loop: KeyframeLoop) -> None:
        """Give the tracks of the loop that saw the last frames their ids, so that it can go on."""
        offset = self._linker.serial - loop.linker.scene.serial
        known, tracks = self._linker.tracks, loop.linker.tracks
        ids = dict(zip(known["last"]["serial"] - offset, known["tracker_id"], strict=True))
        tracks["tracker_id"] = [ids.get(serial, 0) for serial in tracks["last"]["serial"]]

    def _release(self, link: Callable[[], Iterable[Block]], pictures: Pictures) -> Steps:
        started, totals = perf_counter(), self._loop.totals
        steps: deque[Step] = deque()
        for block in link():
            least, frames = self._loop.min_confidence, block.frames
            objects = as_objects(
                block.rows, block.by_frame(), least, totals.class_names, self._extras
            )
            cameras = map(tuple, frames["camera"][:, [0, 4, 2, 5]].tolist())
            for (index, time, is_keyframe), found, camera in zip(
                frames[["index", "time", "is_keyframe"]].tolist(), objects, cameras, strict=True
            ):
                steps.append(Step(index, time, pictures(index), found, is_keyframe, camera=camera))
        if steps:
            self._extras.keep(self._linker.tracks["last"]["serial"], self._linker.waiting_serial)
        totals.spend("aggregate", started)
        while steps:  # A step that has been taken is let go, with any picture that it loaded.
            yield steps.popleft()


def streamed_steps(loop: KeyframeLoop, frames: TimedFrames, store: FrameStore) -> Steps:
    """The steps of frames that cannot be read again, whose pictures wait in `store`."""
    observer = Observer(loop)

    def observe() -> Generator[ObservationTable, None, None]:
        try:
            with closing(frames):
                for index, time, picture in frames:
                    observer.push(index, time, as_frame(store.put(picture)))
                    if len(observer) >= TABLE_FRAMES or store.is_full:
                        yield observer.take()
        except (Exception, KeyboardInterrupt):
            yield observer.take()
            raise
        yield observer.take()

    driver = OfflineDriver(loop, observer.extras)
    yield from driver.steps(observe(), lambda index: store.pop(), lambda: store.is_full)
    driver.hand_back(loop)
