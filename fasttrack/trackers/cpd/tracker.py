"""Follow one object through absence and shot cuts."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any, Literal, get_args

import numpy as np
from numpy.typing import ArrayLike

from fasttrack.core.arrays import Array, Floats, FrameLike
from fasttrack.core.frames import as_frame
from fasttrack.core.geometry import as_box, as_target_boxes
from fasttrack.core.probability import sigmoid
from fasttrack.core.track import Track
from fasttrack.models.descriptor import Descriptor
from fasttrack.models.siamese import SiameseNetwork
from fasttrack.trackers.base import BaseTracker, check_rate
from fasttrack.trackers.cpd.identity import Identity
from fasttrack.trackers.cpd.judge import NO_BOXES, Judge
from fasttrack.trackers.cpd.parameters import CPDParameters
from fasttrack.trackers.cpd.state_machine import State, StateMachine
from fasttrack.trackers.cpd.verifier import Verifier
from fasttrack.trackers.cpdnet import CPDNetTracker
from fasttrack.trackers.siamese.nano import CloseNanoTrack

Local = Literal["siamfc", "nano", "cpdnet"]

# Frames between verifications of a rigid, a deformable and a doubtful target.
INTERVALS, NANO_INTERVALS = (9, 3, 2), (5, 2, 2)


class CPDTracker(BaseTracker):
    """A long-term tracker: it reports when the target is gone, and finds it again anywhere.

    A correlation filter moves the box on every frame. Every few frames, and whenever the filter
    falters, a network verifies the box and corrects it. After a loss or a cut the central view is
    searched, and then the periphery, a few tiles a frame. One calibrated probability that a box
    holds the target decides what is reported, learned and searched for, and is the score.

    Args:
        local: "siamfc" needs only the shipped weights. "nano" adds NanoTrack, which is
            downloaded on first use. "cpdnet" is the paper's network alone, on every frame.
        model: Weights of your own, from `fasttrack train siamfc` (`cpdtrack` for "cpdnet").
        threads: How many the networks compute on; FASTTRACK_THREADS by default.
        parameters: Settings in place of the defaults.
        descriptor: Weights of your own, from `fasttrack train descriptor`.

    Raises:
        ValueError: `local` is unknown, or a file is not the right kind of model.
        TypeError: `parameters` is no `CPDParameters`.

    Examples:
        >>> import numpy as np
        >>> empty = np.full((120, 240, 3), 90, np.uint8)
        >>> frame = empty.copy()
        >>> patches = np.random.default_rng(0).integers(0, 256, (5, 5, 3), np.uint8)
        >>> frame[40:80, 40:80] = patches.repeat(8, axis=0).repeat(8, axis=1)
        >>> tracker = CPDTracker()
        >>> tracker.init(frame, (40, 40, 80, 80))
        >>> tracker.update(empty).visible, tracker.state
        (False, <State.LOST: 'lost'>)
        >>> track = [tracker.update(np.roll(frame, 140, axis=1)) for _ in range(20)][-1]
        >>> track.visible, round(track.xyxy[0] / 10)
        (True, 18)
    """

    STATE_VERSION = 3

    def __init__(
        self,
        local: Local = "siamfc",
        model: str | os.PathLike[str] | None = None,
        threads: int | None = None,
        *,
        parameters: CPDParameters | None = None,
        descriptor: str | os.PathLike[str] | None = None,
    ) -> None:
        super().__init__()
        if local not in get_args(Local):
            raise ValueError(f"unknown local {local!r}; choose from {', '.join(get_args(Local))}")
        if not isinstance(parameters, CPDParameters | None):
            raise TypeError(f"parameters must be a CPDParameters, got {parameters!r}")
        if local == "cpdnet" and (parameters or descriptor):
            raise ValueError("local='cpdnet' takes neither parameters nor a descriptor")
        model, descriptor = (path and str(Path(path).absolute()) for path in (model, descriptor))
        self._options: dict[str, Any] = {
            "local": local,
            "model": model,
            "threads": threads,
            "descriptor": descriptor,
        }
        self._parameters = parameters or CPDParameters()
        self._load(**self._options)

    @property
    def state(self) -> State:
        """What the tracker believes after the last frame."""
        self._require_init()
        if self._cpdnet is not None:
            return State.LOST if self._cpdnet.is_lost else State.FOLLOWING
        return self._started().current

    @property
    def is_cut(self) -> bool:
        """Whether the last frame began a new shot."""
        return self._started().is_cut

    @property
    def candidate(self) -> Track | None:
        """The likeliest box on the last frame, even if it is too unlikely to report, or None."""
        machine = self._started()
        if machine.candidate is None:
            return None
        return Track(machine.xyxy.copy(), sigmoid(machine.log_odds), machine.log_odds >= 0)

    def update(self, frame: FrameLike, others: ArrayLike | None = None) -> Track:
        """Find the target on the next frame.

        Args:
            frame: A picture in BGR order. If its size is new, the state is rescaled to it.
            others: (N, 4) boxes that hold other objects on this frame. The target is never found
                anew in one, nothing is learned while it touches one, and they serve as negatives.

        Returns:
            The box, whether the target is visible, and a score: the probability that the box holds
            this very object. It is at least 0.5 while the target is visible, and else below.

        Raises:
            RuntimeError: `init` has not been called.
            ValueError: One of `others` is empty or not finite.
        """
        if others is None:
            return super().update(frame)
        boxes = as_target_boxes(others)
        with self._lock:
            return self._started().update(self._next_frame(frame), boxes)

    def identify(self, frame: FrameLike, xyxy: ArrayLike) -> Floats:
        """Judge boxes on any frame by their appearance alone. The tracker does not change.

        Args:
            frame: A picture in BGR order.
            xyxy: (N, 4) boxes, or one.

        Returns:
            (N,) the probability that each holds the target. After a cut, a find needs 0.5.

        Raises:
            RuntimeError: `init` has not been called.
            ValueError: A box is not usable.
        """
        image = as_frame(frame)
        boxes = as_target_boxes(xyxy, image.shape)
        with self._lock:
            verifier, judge = self._started().verifier, self._started().judge
            pairs = zip(boxes, judge.identity.describe(image, boxes), strict=True)
            odds = [judge.appearance(verifier.verify(image, box), vector) for box, vector in pairs]
        return sigmoid(np.array(odds))

    def correct(self, frame: FrameLike, xyxy: ArrayLike, rate: float | None = None) -> None:
        """Move to a box known to be right. Unlike `init`, this keeps what has been learned.

        Args:
            frame: The picture that the box is on. The next `update` takes the one after it.
            xyxy: The box.
            rate: How far the model moves towards the appearance in that box, from 0 (it is kept)
                to 1 (it starts afresh, as with `init`). By default the box is added to the stored
                views, and only the correlation filter starts afresh.

        Raises:
            RuntimeError: `init` has not been called.
            ValueError: The box is not usable, or `rate` is outside 0..1.
        """
        check_rate(rate)
        with self._lock:
            machine, image = self._started(), self._next_frame(frame)
            if rate == 1:
                self.init(image, xyxy)
            else:
                machine.correct(image, as_box(xyxy, image.shape), rate)

    def add_example(self, frame: FrameLike, xyxy: ArrayLike) -> None:
        """Learn another view of the target, from any frame. The box that is followed stays.

        Args:
            frame: A picture in BGR order.
            xyxy: The target's box on it.

        Raises:
            RuntimeError: `init` has not been called.
            ValueError: The box is not usable.
        """
        image = as_frame(frame)
        box = as_box(xyxy, image.shape)
        with self._lock:
            self._started().add_example(image, box)

    def add_distractor(self, frame: FrameLike, xyxy: ArrayLike) -> None:
        """Learn that an object, on any frame, is not the target.

        What was learned from it by mistake is forgotten. If it is being followed now, also call
        `mark_absent`.

        Args:
            frame: A picture in BGR order.
            xyxy: The other object's box on it.

        Raises:
            RuntimeError: `init` has not been called.
            ValueError: The box is not usable.
        """
        image = as_frame(frame)
        box = as_box(xyxy, image.shape)
        with self._lock:
            verifier, identity = self._started().verifier, self._started().judge.identity
            vector = identity.describe(image, box)
            identity.negatives.add(vector, pin=True)
            if identity.positives.forget_nearer(vector):
                verifier.forget()
            verifier.add_distractor(image, box)

    def mark_absent(self, frame: FrameLike) -> None:
        """Say that the box just reported does not hold the target, which is then searched for.

        What the box holds is followed as a rival, and is not taken up again while it stays in
        view. To keep the target absent for a span, skip `update` or call this after each.

        Args:
            frame: The picture last given to `update`.

        Raises:
            RuntimeError: `init` has not been called.
        """
        with self._lock:
            self._started().give_up(self._next_frame(frame))

    def _load(
        self, local: Local, model: str | None, threads: int | None, descriptor: str | None
    ) -> None:
        self._machine: StateMachine | None = None
        self._cpdnet = CPDNetTracker(model, threads=threads) if local == "cpdnet" else None
        if self._cpdnet is None:
            self._network = SiameseNetwork(model, threads, brightens=True)
            self._descriptor = Descriptor(descriptor, threads)
            self._nano = CloseNanoTrack(threads) if local == "nano" else None

    def _new_machine(self) -> StateMachine:
        p = self._parameters
        intervals = p.intervals or (INTERVALS if self._nano is None else NANO_INTERVALS)
        verifier = Verifier(self._network, self._nano)
        return StateMachine(verifier, Judge(Identity(self._descriptor), p), intervals, p)

    def _started(self) -> StateMachine:
        self._require_init()
        if self._machine is None:
            raise ValueError("local='cpdnet' has no identity check; use 'siamfc' or 'nano'")
        return self._machine

    def _init(self, frame: Array, xyxy: Floats) -> None:
        if self._cpdnet is not None:
            self._cpdnet.init(frame, xyxy)
        else:
            machine = self._new_machine()
            machine.start(frame, xyxy)
            self._machine = machine

    def _update(self, frame: Array) -> Track:
        if self._cpdnet is not None:
            return self._cpdnet.update(frame)
        return self._started().update(frame, NO_BOXES)

    def _rescale(self, x_factor: float, y_factor: float) -> None:
        if self._machine is not None:
            self._machine.rescale(x_factor, y_factor)

    def _stored(self) -> dict[str, Any]:
        networks = ("_network", "_descriptor", "_nano")
        return {name: v for name, v in super()._stored().items() if name not in networks} | {
            "_parameters": self._parameters.changes(),
            "_machine": self._machine and self._machine.state(),
            "_cpdnet": self._cpdnet and self._cpdnet.__getstate__(),
        }

    def _restore(self, state: dict[str, Any]) -> None:
        super()._restore(state)
        self._parameters = CPDParameters(**state["_parameters"])
        self._load(**self._options)
        if self._cpdnet is not None:
            self._cpdnet.__setstate__(state["_cpdnet"])
        elif state["_machine"] is not None:
            self._machine = self._new_machine()
            self._machine.restore(state["_machine"])
