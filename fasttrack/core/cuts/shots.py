"""Numbered shots, which go on when their scene comes back after a short interruption."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

from fasttrack.core.arrays import Floats32, Image
from fasttrack.core.cuts.detector import (
    MIN_PIXEL_CHANGE,
    OTHER_COLOURS,
    CutDetector,
    Picture,
    is_same_scene,
)
from fasttrack.core.cuts.similarity import colour_distance, is_partly_covered
from fasttrack.core.motion.camera import IDENTITY, Transform, followed_by, inverse, measure

MEMORY_SECONDS = 1.25  # An interruption of a second, and some of the scene before it.
VIEW_SECONDS = 0.125  # Between the views that are remembered.
# A view is back once only this share of its largest change is left. More may be left of another
# shot's, as objects have moved meanwhile and no later chance may come.
RETURN_SHARE, OTHER_SHOT_SHARE = 0.35, 0.6
# What covers much of a fixed camera's picture within the first time is waited out for the second.
COVERING_SECONDS, COVERED_SECONDS = 0.4, 0.6
DISSOLVE_SECONDS = 1.0  # From when a dissolve is found to its end, at most.


class Boundary(NamedTuple):
    """How a frame follows the one before.

    Attributes:
        is_cut: It belongs to another shot than that one.
        is_disturbed: It is blank, flashed or covered.
        is_resumed: Its shot goes on after a cut or a cover.
        transform: If its scene has come back, the camera's motion since the last undisturbed
            frame of that shot, in the gray thumbnail's pixels.
    """

    is_cut: bool = False
    is_disturbed: bool = False
    is_resumed: bool = False
    transform: Transform | None = None


_SAME_SHOT, _CUT, _DISTURBED = Boundary(), Boundary(is_cut=True), Boundary(is_disturbed=True)


@dataclass(slots=True)
class _View:
    picture: Picture
    gray: Floats32
    time: float
    shot: int
    camera: Transform = IDENTITY  # From this view to the latest frame of its shot.
    change: float = 0.0  # Mean gray levels from it to the latest frame,
    largest_change: float = 0.0  # and the most that this has been.


class ShotDetector:
    """Finds cuts, and compares each frame with views from the last second.

    Attributes:
        shot: The number of the last frame's shot. The first is 0.
    """

    def __init__(self) -> None:
        self.shot = self._highest_shot = 0
        self._cuts = CutDetector()
        self._views: list[_View] = []
        self._covered_at: float | None = None
        self._is_cut_due = False  # A cut was found, and may yet prove to be a cover.
        self._dissolving: tuple[Floats32, float] | None = None  # The old scene, and when found.

    def update(self, samples: Image, gray: Floats32, time: float, gap: float) -> Boundary:
        """Take the next frame or its samples, and its gray thumbnail.

        `time` must rise. `gap` is as for `CutDetector.take`.
        """
        picture, views = Picture.of(samples), self._views
        if self._cuts.take(picture, gap):
            if self._cuts.is_dissolving and views and views[0].shot == self.shot:
                self._dissolving = self._dissolving or (views[0].gray, time)
            else:
                self._is_cut_due = True
        if self._dissolving:
            self._confirm_dissolve(*self._dissolving, gray, time)
        while views and (
            time - views[0].time > MEMORY_SECONDS or views[0].gray.shape != gray.shape
        ):
            del views[0]
        is_calm, change_from = True, picture.thumbnail.change_from
        for view in views:
            view.change = change = change_from(view.picture.thumbnail)
            if change > view.largest_change:
                view.largest_change = change
            if view.largest_change > MIN_PIXEL_CHANGE:
                is_calm = False
        if is_calm and not self._is_cut_due and self._covered_at is None:
            boundary = _DISTURBED if self._cuts.is_disturbed else _SAME_SHOT
        else:
            boundary = self._judge(picture, gray, time)
        is_due = not views or views[-1].shot != self.shot or time - views[-1].time >= VIEW_SECONDS
        if is_due and not boundary.is_disturbed:
            views.append(_View(picture, gray, time, self.shot))
        return boundary

    def follow(self, transform: Transform, gray: Floats32) -> None:
        """Take the camera's motion that led to the last frame, whose thumbnail was `gray`."""
        for view in self._views:
            if view.shot == self.shot and view.gray is not gray:
                view.camera = followed_by(view.camera, transform)

    def state(self) -> dict[str, Any]:
        """All that it remembers, as plain data for `restore`."""
        views = [
            (
                view.picture.state(),
                view.gray,
                view.time,
                view.shot,
                view.camera,
                view.largest_change,
            )
            for view in self._views
        ]
        shots = (self.shot, self._highest_shot, self._covered_at, self._is_cut_due)
        return {
            "cuts": self._cuts.state(),
            "views": views,
            "shots": shots,
            "dissolving": self._dissolving,
        }

    def restore(self, state: dict[str, Any]) -> None:
        """Take back what `state` gave. Earlier releases stored only the cuts."""
        self._cuts = CutDetector.from_state(state["cuts"])
        self._views = [
            _View(Picture.from_state(picture), gray, time, shot, camera, 0.0, largest)
            for picture, gray, time, shot, camera, largest in state.get("views", ())
        ]
        self._dissolving = state.get("dissolving")
        shots = state.get("shots", (0, 0, None, False))
        self.shot, self._highest_shot, self._covered_at, self._is_cut_due = shots

    def _confirm_dissolve(self, old: Floats32, since: float, gray: Floats32, time: float) -> None:
        """A dissolve is a cut once the old scene's corners are gone.

        They stay where large objects enter a plain scene and the exposure follows them.
        """
        self._is_cut_due |= old.shape != gray.shape or measure(old, gray) is None
        if self._is_cut_due or time - since > DISSOLVE_SECONDS:
            self._dissolving = None

    def _judge(self, picture: Picture, gray: Floats32, time: float) -> Boundary:
        """The decision for a frame of a second in which much has changed."""
        is_disturbed, was_covered = self._cuts.is_disturbed, self._covered_at is not None
        # The end of a dark cover looks like a flash.
        may_return = not is_disturbed or was_covered or self._is_cut_due
        if may_return and (boundary := self._return_in_place(picture, gray)):
            return boundary
        if not was_covered and self._is_covered(picture, time):
            self._covered_at = time
        is_covered = self._covered_at is not None and time - self._covered_at < COVERED_SECONDS
        if is_covered or is_disturbed:
            return _DISTURBED
        self._covered_at = None
        if not self._is_cut_due:
            return _SAME_SHOT
        for view in reversed(self._views):
            if (was_covered or view.shot != self.shot) and _shows(view, picture):
                return self._return_to(view, picture, measure(view.gray, gray))
        self.shot = self._highest_shot = self._highest_shot + 1
        self._is_cut_due = False
        return _CUT

    def _return_in_place(self, picture: Picture, gray: Floats32) -> Boundary | None:
        """Go back to a view that was lost for a while and is seen again as it was, if any is."""
        views = [
            view
            for view in self._views
            if view.largest_change > MIN_PIXEL_CHANGE
            and view.change / view.largest_change
            < (RETURN_SHARE if view.shot == self.shot else OTHER_SHOT_SHARE)
        ]
        if not views:
            return None
        view = min(views, key=lambda each: each.change)
        transform = measure(view.gray, gray)
        is_interrupted = self._is_interrupted(view)
        if transform == IDENTITY or (
            is_interrupted and _shows(view, picture) and not self._has_panned_to(view, picture)
        ):
            return self._return_to(view, picture, transform)
        if not is_interrupted:  # A camera in the hand swayed back. Its own estimates are better.
            for view in views:
                view.largest_change = view.change
        return None

    def _has_panned_to(self, view: _View, picture: Picture) -> bool:
        """Whether this shot has kept its colours, and only looks where another one did."""
        if self._is_cut_due or view.shot == self.shot:
            return False
        first = next((each for each in self._views if each.shot == self.shot), None)
        return first is not None and _colours(first, picture) < OTHER_COLOURS

    def _return_to(self, view: _View, picture: Picture, since_view: Transform | None) -> Boundary:
        """Go on with a view's shot, and forget the interruption."""
        is_cut, is_resumed = view.shot != self.shot, self._is_interrupted(view)
        self.shot = view.shot
        self._covered_at, self._is_cut_due, self._dissolving = None, False, None
        self._cuts = CutDetector()
        self._cuts.take(picture)
        self._views[:] = [each for each in self._views if each.time <= view.time]
        for each in self._views:
            each.largest_change = each.change
        transform = followed_by(inverse(view.camera), since_view) if since_view else IDENTITY
        return Boundary(is_cut, False, is_resumed, transform)

    def _is_interrupted(self, view: _View) -> bool:
        return self._is_cut_due or self._covered_at is not None or view.shot != self.shot

    def _is_covered(self, picture: Picture, time: float) -> bool:
        return any(
            view.change > MIN_PIXEL_CHANGE
            and view.camera == IDENTITY
            and view.shot == self.shot
            and time - view.time < COVERING_SECONDS
            and is_partly_covered(view.picture.gray, picture.gray)
            for view in self._views
        )


def _shows(view: _View, picture: Picture) -> bool:
    return is_same_scene(view.picture, picture, _colours(view, picture))


def _colours(view: _View, picture: Picture) -> float:
    return colour_distance(view.picture.thumbnail.planes, picture.thumbnail.planes)
