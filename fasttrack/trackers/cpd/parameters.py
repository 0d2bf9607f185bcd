"""The long-term tracker's tuned constants."""

from __future__ import annotations

from dataclasses import dataclass, fields
from typing import Any, NamedTuple


class VerifyIntervals(NamedTuple):
    """Frames between verifications of a rigid, a deformable and a doubtful target."""

    rigid: float
    deformable: float
    unsure: float


@dataclass(frozen=True)
class CPDParameters:
    """What `CPDTracker` decides by. The defaults were tuned on training clips.

    Evidence is in log odds, distances are in sides of the target's box, and rates are the share
    by which a running mean moves. Each field is explained beside its default in the source.

    Examples:
        >>> CPDParameters(to_resume_anywhere=3.0).changes()
        {'to_resume_anywhere': 3.0}
    """

    # Schedule. The intervals set the speed.
    intervals: tuple[float, float, float] = VerifyIntervals(rigid=9, deformable=3, unsure=2)
    nano_intervals: tuple[float, float, float] = VerifyIntervals(rigid=5, deformable=2, unsure=2)
    # With this evidence, a filter whose box was this near the network's is left alone for longer.
    to_relax: float = 5.0
    relax_iou: float = 0.8
    relax_factor: float = 2.2
    # Not before this many identity checks of a track, whose views the next cut is judged by.
    relax_after: int = 5
    # The first frames are verified more often, so that an early cut is judged by several views.
    early_frames: int = 20
    early_interval: int = 3
    template_interval: int = 5
    survey_interval: int = 60
    # For this many frames a lost target is expected where it vanished, and looked for there often.
    nearby_frames: int = 30
    nearby_interval: int = 2
    late_nearby_interval: int = 5
    # Most losses without a cut end within this many frames, before a search is worth starting.
    search_delay: int = 4

    # The evidence for each transition. The less ties a box to the track, the more it needs.
    to_keep: float = -3.5
    to_keep_in_doubt: float = -2.0
    to_resume_nearby: float = 0.0
    to_be_sure: float = 1.2
    to_resume_anywhere: float = 1.2
    to_confirm: float = 2.6
    # A candidate that the followed object beats by this much is learned as a distractor.
    to_outrank: float = 2.1
    # Below these the target is also looked for nearby.
    look_nearby_below: float = 1.0
    faltering_look_nearby_below: float = 3.7
    # Appearance changes gradually, so a fall this far below the running mean is another object.
    sharp_fall: float = 11.0
    # Evidence this far from `to_be_sure` is a clear answer.
    evidence_spread: float = 3.0
    # One verification is noisy, so a running mean confirms a track and defends it.
    evidence_rate: float = 0.4
    # Evidence drifts as appearance changes, so an unbroken track adds up to these log odds to it:
    # for the filter's score over this range, and for the IoU of its box with the network's.
    steady_odds: float = 3.0
    steady_scores: tuple[float, float] = (0.5, 0.8)
    agreement_odds: float = 4.0
    agreement_ious: tuple[float, float] = (0.5, 0.8)
    # Only this share of them counts towards being sure, and so towards learning.
    learned_continuity: float = 0.6
    # A target is out of view with less of its box in the frame than this share of what first was.
    in_view_share: float = 0.5

    # Identity is the log odds that a find after a cut is the target: a weighted sum of
    # `Identity.features`. The weights start from `benchmarks.long_term.fit_identity`, with less on
    # the evidence, which flatters the pedestrians that the Siamese network was trained on.
    identity_weights: tuple[float, float, float, float] = (0.35, 9.0, -15.0, -3.0)
    identity_bias: float = -6.1
    # What is less similar than this to an object that the user refused is not that object.
    refused_similarity: float = 0.6
    # Without a cut a stranger is less likely, the more so near the last box and soon after.
    same_shot_odds: float = 3.3
    nearby_odds: float = 1.2
    # With no look-alike about either, a find that looks odd is nearly always the target, changed.
    lone_odds: float = 4.0
    # That holds from this many frames after a cut. Where cuts are frequent, one may be missed.
    long_shot_frames: int = 100
    # One answer is noisy, so each object has a running mean. The followed one's is slow, because
    # an unbroken track stays the same object however its appearance drifts.
    identity_rate: float = 0.1
    rival_identity_rate: float = 0.35
    # The mean must reach 0 for a find to be reported, then stay above one and reach the other.
    identity_to_keep: float = -0.2
    identity_to_confirm: float = 0.8
    # Another candidate must beat the followed one by this much.
    identity_to_switch: float = 1.0
    # After a cut, each refusal raises the bar, or a stranger would pass by luck in a long shot.
    refusal_penalty: float = 0.05
    most_refusal_penalty: float = 1.2
    # The identity of a box that the user drew.
    sure_identity: float = 6.0
    # A steady track is described after this share of its age, but at least this often.
    describe_share: float = 0.15
    describe_interval: int = 20

    # Rivals are peaks of a survey with this logit. They are followed while this near the target.
    max_rivals: int = 3
    rival_logit: float = -1.0
    rival_boxes: float = 3.0
    # In a crowd newcomers are likely, so the target's surroundings are surveyed more often.
    crowd_survey_interval: int = 30
    # Boxes touch from the first IoU, so that nothing is learned, and coincide from the second.
    touching_iou: float = 0.25
    coinciding_iou: float = 0.45
    # Where two coincide, the one whose descriptor is nearer by this much is in front.
    front_margin: float = 0.08
    # Something else has come in front if similarity and evidence both fall this far below their
    # running means. A deformable target's similarity must fall further.
    hidden_similarity_fall: float = 0.25
    deformable_similarity_fall: float = 0.12
    hidden_evidence_fall: float = 3.0
    usual_similarity_rate: float = 0.2

    # Motion priors. Without a cut, a candidate pays up to `leap_penalty` for being `leap_boxes`
    # away, less as `leap_frames` pass, and `size_penalty` for each unit of log size.
    leap_penalty: float = 3.2
    leap_boxes: float = 3.0
    leap_frames: float = 35.0
    size_penalty: float = 1.6
    # What a candidate nearby pays for each box of distance.
    distance_penalty: float = 2.0
    # Within one verification, a peak one box from the expected place must be this much likelier.
    motion_penalty: float = 6.0

    # How much the filter learns, and how much of the network's size it adopts, when it is moved.
    nearby_learning_rate: float = 0.1
    nearby_size_rate: float = 0.3
    far_learning_rate: float = 0.35
    far_size_rate: float = 1.0
    # How far a found box's aspect ratio is pulled to the usual one, nearby and after a search.
    nearby_aspect_share: float = 0.1
    far_aspect_share: float = 0.6
    # Slow, because a box shrinks or swells over the last verifications before a loss.
    usual_size_rate: float = 0.15

    # Whether the filter follows rotation in the picture's plane.
    rotation: bool = False
    # The filter falters below this share of its mean score, which moves at `score_rate`.
    falter_share: float = 0.6
    score_rate: float = 0.1
    # A score below this share of the one at the last verification calls for the next.
    weaker_share: float = 0.8
    # The filter's mean score tells a rigid target from a deformable one.
    rigid_score: float = 0.77
    deformable_score: float = 0.45
    # The network's share of the box. It is far better than the filter only on deformable targets.
    rigid_network_share: float = 0.6
    deformable_network_share: float = 0.92
    offset_rate: float = 0.65
    # On a rigid target, the network's box counts from not at all to fully over this evidence.
    believed_evidence: tuple[float, float] = (0.0, 5.0)
    # The network's own error on the first frame, in sides, which is not the user's way of drawing.
    margin_noise: float = 0.08
    # The filter tracks better when left alone, so it is moved only below this IoU with the network.
    drift_iou: float = 0.55
    drift_learning_rate: float = 0.3
    # Below this side, in pixels, the filter hardly follows a change of size, so it is moved sooner.
    small_side: float = 40.0
    small_drift_iou: float = 0.75

    # The running mean of the templates forgets one within about five.
    recent_rate: float = 0.3
    # Recent templates confirm their own mistakes, so the first keeps this share of the kernel.
    first_share: float = 0.62
    # A template with its background also matches the place that the target has left.
    bare_share: float = 0.4
    # Evidence adds up the network's logit and expected IoU, and the classifier's score.
    logit_weight: float = 0.37
    quality_weight: float = 29.0
    classifier_weight: float = 10.0
    neutral_score: float = 0.42
    # Even a much changed target scores above this. Below it, a candidate is a known distractor.
    distractor_score: float = 0.25
    distractor_weight: float = 20.0
    ridge: float = 0.07
    # In a scan the box is too rough for the expected IoU to tell much.
    scan_logit_weight: float = 0.45
    scan_classifier_weight: float = 8.0
    scan_logit_floor: float = -3.5
    # How many peaks a tile yields, and the rough evidence that makes one worth verifying.
    scan_peaks: int = 4
    to_verify: float = -3.3
    # Distractors are the best matches that overlap the target less than this.
    distractor_iou: float = 0.1
    first_distractors: int = 10
    later_distractors: int = 2
    survey_logit_floor: float = -6.0

    # With NanoTrack, evidence is a share of the shipped network's, NanoTrack's, and their IoU.
    shipped_share: float = 0.85
    nano_logit_weight: float = 0.15
    neutral_nano_logit: float = 5.0
    nano_classifier_weight: float = 3.0
    neutral_nano_score: float = 0.4
    agreement_weight: float = 3.8
    neutral_agreement: float = 0.9
    nano_box_share: float = 0.6
    # NanoTrack's box counts from not at all to fully as its IoU on the first frame spans these.
    nano_trust_ious: tuple[float, float] = (0.45, 0.83)

    # Sizes to search for, with the rough odds of each. The network bridges about 1.4x either way,
    # so they cover 0.45x to 4.5x.
    scale_odds: tuple[tuple[float, float], ...] = ((1, 1), (1.75, 0.25), (3, 0.06), (0.6, 0.2))
    central_odds: float = 0.6
    # The network's input pixels that a frame's search may spend at most, and on average.
    most_pixels: int = 120_000
    usual_pixels: int = 25_000
    # After a cut the allowance starts at the most, and falls by this factor with each frame.
    burst_decay: float = 0.92
    # It falls faster once every tile has been read, since reading one again seldom finds more.
    swept_burst_decay: float = 0.5
    # A verification costs as much as 18,000 pixels, so only the best few of a frame get one.
    search_candidates: int = 2

    def changes(self) -> dict[str, Any]:
        """The fields that differ from the defaults, as plain data."""
        changed = {f.name: v for f in fields(self) if (v := getattr(self, f.name)) != f.default}
        return {name: tuple(v) if isinstance(v, tuple) else v for name, v in changed.items()}
