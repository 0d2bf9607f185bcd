// The filter's constants. They were tuned together on the training clips, played in both directions
// from jittered starts, with spliced cuts and occlusions. Rates are per frame.
#pragma once

namespace fasttrack {

// The search window
constexpr float kPadding = 2.82f;       // Its side over the target's: reach against resolution.
constexpr float kContextPixels = 4.f;   // Added to the target's sides; tiny ones need surroundings.
constexpr float kStretch = 0.1f;        // 0 keeps cells square, 1 makes the target square in cells.
constexpr float kMaxExtent = 0.7f;      // Of the window, so that a long target has room to move.
constexpr float kWindowPower = 0.46f;   // Of the cosine; flatter than Hann, to keep fast movers.
constexpr float kMomentum = 0.26f;      // Share of the velocity that it leads by; cameras jerk.
constexpr float kVelocityRate = 0.45f;  // The velocity follows about the last two frames.

// Features
constexpr float kNoiseFloor = 0.08f;       // Gradients below this are mostly compression noise.
constexpr float kClip = 0.3f;              // Keeps one strong edge from outweighing a pattern.
constexpr float kPolarityMix = 0.33f;      // An outline changes sign with the background.
constexpr float kGrayWeight = 0.15f;       // Low, since lighting changes it.
constexpr float kChromaWeight = 0.18f;     // Likewise.
constexpr float kLikelihoodWeight = 0.7f;  // High, since it survives deformation.

// The translation filter
constexpr float kLabelSigma = 0.072f;    // Width of the wanted peak, over the target's size.
constexpr float kMaskSize = 1.16f;       // The filter's extent over the target's: its outline too.
constexpr float kPenalty = 4.5f;         // mu over the model's energy; damps each step.
constexpr float kLearningRate = 0.03f;   // Remembers about a second.
constexpr float kDistancePenalty = 0.16f;  // Lost at the window's edge; breaks ties with twins.
constexpr float kKernelSigma = 0.5f;     // The Gaussian kernel's, as in KCF.
constexpr float kKernelRidge = 1e-4f;    // KCF's lambda.

// Colour
constexpr float kColourRate = 0.019f;       // Slower than the filter, as colour outlasts shape.
constexpr float kColourCore = 0.65f;        // Of the box counts as target; its rim is background.
constexpr float kColourRing = 0.57f;        // Width of the background ring over the half size.
constexpr float kColourPrior = 0.77f;       // An unseen colour more often is the target's.
constexpr float kColourSmoothing = 1e-4f;   // Share of pixels below which a colour is unseen.
constexpr float kColourVote = 0.45f;        // Weight of colour beside the filter's response.
constexpr float kColourVoteSize = 0.5f;     // Of the box votes; all of it gives too flat a peak.
constexpr float kEdgeBand = 0.2f;           // Half the width of the strip on each side of the box.
constexpr float kEdgeAspectGain = 0.08f;    // Small: the pull of the strips adds up over frames.
constexpr float kEdgeCentreGain = 0.06f;    // Likewise.

// Size and aspect ratio
constexpr float kSizePadding = 1.1f;   // Their filters see the outline too.
constexpr float kSizeMean = 0.78f;     // Share of the samples' mean removed; it tells no size.
constexpr float kSizeSigma = 1.1f;     // Width of the wanted peak, in samples.
constexpr float kSizeRidge = 0.01f;    // DSST's lambda.
constexpr float kSizeRate = 0.018f;    // Slow, or a wrong size would be learned as right.
constexpr float kScaleStep = 0.125f;   // Log size between samples; the peak is interpolated.
constexpr float kScaleGain = 1.2f;     // The windowed filter underestimates a change.
constexpr float kAspectStep = 0.1f;    // As kScaleStep.
constexpr float kAspectGain = 0.5f;    // Aspect is the noisier estimate.
constexpr float kAspectReturn = 0.055f;  // Pull towards the first aspect, which stops drift.

// Whether the target is there: a weighted sum of signs, positive if so
constexpr float kEvidenceBias = -3.5f;
constexpr float kPeakEvidence = 6.f;     // The peak over its usual height.
constexpr float kMatchEvidence = 4.f;    // Likeness to the usual look.
constexpr float kColourEvidence = 0.f;   // Colour likelihood over its usual level.
constexpr float kJumpEvidence = 1.f;     // Against: a cut is sudden, deformation is gradual.
constexpr float kResumeEvidence = 3.f;   // Needed on top to end a loss, as clutter gets many tries.
constexpr float kUsualRate = 0.05f;      // "Usual" means over the last twenty frames.
constexpr float kUsualChangeRate = 0.2f;  // Motion blur comes and goes faster.
constexpr float kTrustLow = 0.1f;        // A peak this far below usual teaches nothing,
constexpr float kTrustHigh = 0.5f;       // and from here it teaches in full.
constexpr float kWidenBelow = 0.45f;     // A peak this far below usual may be the wrong one.
constexpr float kWidenShift = 8.f;       // Cells to the four further windows; they overlap by half.
constexpr float kWidenMargin = 1.2f;     // A far peak must be clearly the better.

}  // namespace fasttrack
