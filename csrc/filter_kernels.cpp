// The tracker's steps: search, judge whether the target is there, move the box, learn.
#include "sighting.h"
#include "size.h"

namespace fasttrack {
namespace {

constexpr double kSmallestSide = 4;  // Pixels. A box does not shrink below this by itself,
constexpr double kLargestSide = 1.2;  // nor grow beyond this many frames.
constexpr double kSmallestCell = 0.2;  // Pixels; a speck is tracked by what surrounds it.

struct Workspace {
    PatchScratch patch;
    Sighting sightings[2];
    SummedFeatures summed;
    SizeSearch size;
};

// Frames between lessons. Learning less often at a higher rate loses little.
int learning_period(const FilterState& state) { return state.fast ? 4 : 2; }

Window window_on(const FilterState& state, double x, double y, double width, double height) {
    return {x, y, max(width / state.cells_wide, kSmallestCell),
            max(height / state.cells_high, kSmallestCell)};
}

// Fixes the target's size in cells, and with it the label and the mask.
void shape_filter(FilterState& state, double width, double height) {
    const double padded_width = width + kContextPixels, padded_height = height + kContextPixels;
    const float ratio = powf(float(padded_width / padded_height), (1 - kStretch) / 2);
    const float wide = clamp(kCells / kPadding * ratio, 2.f, kCells * kMaxExtent);
    const float high = clamp(kCells / kPadding / ratio, 2.f, kCells * kMaxExtent);
    state.cells_wide = max(float(wide * width / padded_width), 1.f);
    state.cells_high = max(float(high * height / padded_height), 1.f);
    const float sigma = sqrtf(wide * high) * kLabelSigma;
    for (int i = 0; i < kCells; ++i) {
        const float from_centre = fabsf(i + 0.5f - kHalf), shift = min(i, kCells - i) / sigma;
        state.mask_x[i] = clamp(wide / 2 * kMaskSize - from_centre + 0.5f, 0.f, 1.f);
        state.mask_y[i] = clamp(high / 2 * kMaskSize - from_centre + 0.5f, 0.f, 1.f);
        if (shift > 6) continue;  // The Gaussian is below float precision there.
        const float gaussian = expf(-shift * shift / 2);
        for (int k = 0; k < kCells; ++k) {
            state.label[k] += gaussian * kTwiddles<kCells>.re[k * i % kCells];
        }
    }
}

void sum_features(const FilterState& state, const Sighting& seen, Workspace& work) {
    const float widest = kSizePadding * expf(SizeSearch::kLastSample * max(kScaleStep, kAspectStep));
    const float reach = max(widest, kSurroundings);
    work.summed.fill(seen.features.channels, seen.target(state).scaled(reach, reach));
}

// Moves to a box known to be right, and learns its look at `rate`.
bool correct(FilterState& state, const Frame& frame, const Box& box, float rate, void* workspace) {
    [[maybe_unused]] const FlushDenormals flush;
    Workspace& work = *static_cast<Workspace*>(workspace);
    Sighting& seen = work.sightings[0];
    const double width = box.x2 - box.x1, height = box.y2 - box.y1;
    const Window window = window_on(state, box.x1 + width / 2, box.y1 + height / 2, width, height);
    if (rate > 0 && !read_window(state, frame, window, work.patch, seen)) return false;
    state.x = window.x;
    state.y = window.y;
    state.width = width;
    state.height = height;
    state.aspect = 0;
    state.frames_lost = 0;
    if (!(rate > 0)) return true;

    const CellBox target = seen.target(state);
    learn_colours(state.colours, seen.features, target, rate);
    transform(state, seen);
    learn_translation(state, seen.spectrum, 0, 0, rate);
    sum_features(state, seen, work);
    work.size.sample(work.summed, target, kScaleStep, kScaleStep);
    work.size.learn(state.scale_filter, 0, rate);
    work.size.sample(work.summed, target, kAspectStep, -kAspectStep);
    work.size.learn(state.aspect_filter, 0, rate);
    work.summed.describe(target, state.last_look);
    blend_descriptor(state.usual_look, state.last_look, rate);
    state.usual_colour += rate * (work.summed.likelihood(target) - state.usual_colour);
    return true;
}

bool start(FilterState& state, const Frame& frame, const Box& box, void* workspace) {
    shape_filter(state, box.x2 - box.x1, box.y2 - box.y1);
    // Typical of real footage; the first few frames replace them.
    state.usual_peak = 0.8f;
    state.usual_change = 0.1f;
    state.score = 1;
    return correct(state, frame, box, 1, workspace);
}

bool respond(const FilterState& state, const Frame& frame, void* workspace, float* response) {
    Workspace& work = *static_cast<Workspace*>(workspace);
    Sighting& seen = work.sightings[0];
    const Window window = window_on(state, state.x, state.y, state.width, state.height);
    if (!read_window(state, frame, window, work.patch, seen)) return false;
    transform(state, seen);
    apply_filter(state, seen.spectrum, response);
    return true;
}

// The best sighting near the predicted position, or null if a float pixel is bad.
const Sighting* search(const FilterState& state, const Frame& frame, Workspace& work) {
    const Window centre = window_on(state, state.x + kMomentum * state.velocity_x,
                                    state.y + kMomentum * state.velocity_y, state.width, state.height);
    const auto look = [&](float dx, float dy, Sighting& seen) {
        Window window = centre;
        window.x += dx * centre.cell_width;
        window.y += dy * centre.cell_height;
        if (!read_window(state, frame, window, work.patch, seen)) return false;
        transform(state, seen);
        locate(state, seen, -dx, -dy);
        return true;
    };
    int best = 0;
    if (!look(0, 0, work.sightings[best])) return nullptr;
    if (work.sightings[best].peak >= kWidenBelow * state.usual_peak) return &work.sightings[best];

    // Four more windows after a sudden move; once the target is lost, one each frame in turn.
    float to_beat = kWidenMargin * work.sightings[best].merit;
    for (uint32_t corner = 0; corner < 4; ++corner) {
        if (state.frames_lost && corner != state.frames_lost % 4) continue;
        Sighting& other = work.sightings[1 - best];
        const float dx = corner & 1 ? kWidenShift : -kWidenShift;
        if (!look(dx, corner & 2 ? kWidenShift : -kWidenShift, other)) return nullptr;
        if (other.merit > to_beat) best = 1 - best;
        to_beat = max(to_beat, other.merit);
    }
    return &work.sightings[best];
}

// How the best sighting compares with the target.
struct Signs {
    alignas(64) Descriptor look = {};
    float relative_peak;  // Over its usual height.
    float match;          // Cosine with the usual look.
    float change;         // One less the cosine with the last look.
    float colour;

    Signs(const FilterState& state, const Sighting& seen, const SummedFeatures& summed) {
        summed.describe(seen.target(state), look);
        relative_peak = seen.peak / max(state.usual_peak, 0.05f);
        match = cosine(look, state.usual_look);
        change = 1 - cosine(look, state.last_look);
        colour = summed.likelihood(seen.target(state));
    }

    bool show_target(const FilterState& state) const {
        // The offsets keep ratios calm where the usual value is near zero.
        const float relative_colour = (colour + 0.05f) / (state.usual_colour + 0.05f);
        const float jump = logf((change + 0.02f) / (state.usual_change + 0.02f));
        const float evidence = kEvidenceBias + kPeakEvidence * min(relative_peak, 1.f) +
                               kMatchEvidence * match - kJumpEvidence * jump +
                               kColourEvidence * clamp(relative_colour, 0.f, 1.f);
        return evidence > (state.frames_lost ? kResumeEvidence : 0);
    }
};

void learn_usual(FilterState& state, const Sighting& seen, const Signs& signs, float trust) {
    const float rate = max(kUsualRate, 1 / (state.age + 1.f));
    state.usual_peak += rate * (seen.peak - state.usual_peak);
    state.usual_colour += rate * (signs.colour - state.usual_colour);
    state.usual_change += kUsualChangeRate * (signs.change - state.usual_change);
    blend_descriptor(state.usual_look, signs.look, kUsualRate * trust);
}

// Returns the log change along one of the two size axes, and learns at `rate`.
float follow_size(SizeFilter& filter, const CellBox& target, float x_step, float y_step, float rate,
                  Workspace& work) {
    work.size.sample(work.summed, target, x_step, y_step);
    const float best = work.size.find(filter);
    if (rate > 0) work.size.learn(filter, best, rate);
    return best * x_step;
}

void move_box(FilterState& state, const Frame& frame, double x, double y, float growth,
              float aspect) {
    // A centre that was given outside the frame may stay there, but none drifts out.
    x = clamp(x, min(state.x, 0.0), max(state.x, double(frame.width)));
    y = clamp(y, min(state.y, 0.0), max(state.y, double(frame.height)));
    state.velocity_x += kVelocityRate * (float(x - state.x) - state.velocity_x);
    state.velocity_y += kVelocityRate * (float(y - state.y) - state.velocity_y);
    state.x = x;
    state.y = y;
    aspect -= kAspectReturn * state.aspect;
    state.aspect += aspect;
    const auto resize = [](double side, float change, int limit) {
        return clamp(side * expf(change), min(side, kSmallestSide), max(side, limit * kLargestSide));
    };
    state.width = resize(state.width, growth + aspect, frame.width);
    state.height = resize(state.height, growth - aspect, frame.height);
}

bool update(FilterState& state, const Frame& frame, bool learning, void* workspace) {
    [[maybe_unused]] const FlushDenormals flush;
    Workspace& work = *static_cast<Workspace*>(workspace);
    const Sighting* seen = search(state, frame, work);
    if (!seen) return false;
    sum_features(state, *seen, work);
    const Signs signs(state, *seen, work.summed);
    state.score = sqrtf(clamp(seen->peak, 0.f, 1.f)) * clamp(signs.match, 0.f, 1.f);
    if (!signs.show_target(state)) {
        ++state.frames_lost;
        state.velocity_x = state.velocity_y = 0;
        return true;
    }
    state.frames_lost = 0;
    ++state.age;
    memcpy(state.last_look, signs.look, sizeof signs.look);
    const float trust = clamp((signs.relative_peak - kTrustLow) / (kTrustHigh - kTrustLow), 0.f, 1.f);
    const float lesson = learning ? trust : 0;
    if (learning) learn_usual(state, *seen, signs, trust);

    // Sizing and learning take turns, which evens out the time of a frame.
    const CellBox target = seen->target(state);
    const Pull pull = pull_of_colours(work.summed, target);
    float growth = 0, aspect = pull.aspect;
    if (state.age % 2) {
        const float rate = 2 * kSizeRate * lesson;
        growth = kScaleGain * follow_size(state.scale_filter, target, kScaleStep, kScaleStep, rate, work);
        aspect += kAspectGain * follow_size(state.aspect_filter, target, kAspectStep, -kAspectStep, rate, work);
    }
    const float dx = seen->dx + pull.dx, dy = seen->dy + pull.dy;
    move_box(state, frame, seen->window.x + dx * seen->window.cell_width,
             seen->window.y + dy * seen->window.cell_height, growth * trust, aspect * trust);
    if (const int period = learning_period(state); state.age % period == 0 && lesson > 0) {
        learn_colours(state.colours, seen->features, target, period * kColourRate * lesson);
        learn_translation(state, seen->spectrum, dx, dy, period * kLearningRate * lesson);
    }
    return true;
}

}  // namespace

const FilterKernels FT_FOR_TARGET(filter_kernels) = {sizeof(Workspace), start, correct, update,
                                                     respond};

}  // namespace fasttrack
