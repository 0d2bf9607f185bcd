#include "size.h"

namespace fasttrack {
namespace {

// One look at a window of the frame.
struct alignas(64) Sighting {
    Features features;
    Plane windowed[kChannels], spectrum[kChannels];
    Window window;
    int peak_x, peak_y;  // Whole cells from the window's centre.
    float dx, dy;        // The same, to a fraction.
    float peak, merit, mean_likelihood;
};

struct Workspace {
    PatchScratch patch;
    Sighting sightings[2];
    SummedFeatures summed;
    SizeScratch size;
    Plane mixed[kChannels];
};

Window window_at(const FilterState& state, double x, double y) {
    return {x, y, state.width / state.cells_wide, state.height / state.cells_high};
}

// Removes each channel's mean, weights it, and transforms it under the window.
void transform(const FilterState& state, Sighting& seen) {
    const FilterSettings& settings = state.settings;
    Plane* channels = seen.features.channels;
    alignas(64) Plane window;
    for (int at = 0; at < kArea; at += kLanes) {
        const Vec attention = 1 + settings.attention * (load(channels[kLikelihood] + at) - 1);
        store(window + at, state.window[at / kCells] * load(state.window + at % kCells) * attention);
    }
    const float weights[] = {settings.gray_weight, settings.chroma_weight, settings.chroma_weight, settings.likelihood_weight};
    for (int c = 0; c < kChannels; ++c) {
        Vec totals[4] = {};
        for (int at = 0; at < kArea; at += 4 * kLanes) {
            FT_UNROLL
            for (int k = 0; k < 4; ++k) totals[k] += load(channels[c] + at + k * kLanes);
        }
        const float mean = sum(totals[0] + totals[1] + totals[2] + totals[3]) / kArea;
        const float weight = c < kGray ? 1 : weights[c - kGray];
        if (c == kLikelihood) seen.mean_likelihood = mean;
        for (int at = 0; at < kArea; at += kLanes) {
            const Vec value = (load(channels[c] + at) - mean) * weight;
            store(channels[c] + at, value);
            store(seen.windowed[c] + at, value * load(window + at));
        }
        if (c % 2) forward(seen.windowed + c - 1, seen.spectrum + c - 1);
    }
}

void locate(const FilterState& state, Sighting& seen, float prior_x, float prior_y) {
    const FilterSettings& settings = state.settings;
    alignas(64) Plane raw[2], response, merit;
    cross_correlate(state.filter, seen.spectrum, raw);
    centre_shifts(raw[0], 1 / state.model_response, response);
    memcpy(merit, response, sizeof merit);
    const auto reach = [&](float cells) { return int(clamp(cells / 2 * settings.colour_vote_size + 0.5f, 1.f, float(kHalf))); };
    add_box_means(seen.features.channels[kLikelihood], reach(state.cells_wide), reach(state.cells_high), settings.colour_vote / settings.likelihood_weight, merit);
    const float penalty = settings.distance_penalty / (kHalf * kHalf);
    Vec best = broadcast(-1e30f), best_at = broadcast(kHalf * kCells + kHalf);
    for (int at = kCells; at < kArea - kCells; at += kLanes) {
        const Vec x = lane_numbers() + float(at % kCells - kHalf);
        const float y = at / kCells - kHalf;
        const Vec value = (load(merit + at) + settings.colour_vote * seen.mean_likelihood) * (1 - penalty * ((x - prior_x) * (x - prior_x) + (y - prior_y) * (y - prior_y)));
        const IntVec better = (value > best) & (abs(x) < kHalf - 1.f);
        best = better ? value : best;
        best_at = better ? lane_numbers() + float(at) : best_at;
    }
    seen.merit = largest(best);
    const int at = int(largest(best == seen.merit ? best_at : Vec{}));
    seen.peak_x = at % kCells - kHalf;
    seen.peak_y = at / kCells - kHalf;
    const float fx = parabola_peak(merit[at - 1], merit[at], merit[at + 1]), fy = parabola_peak(merit[at - kCells], merit[at], merit[at + kCells]);
    const auto unbias = [&](float f) { return f * (1 + (settings.peak_gain - 1) * (1 - 2 * min(fabsf(f), 0.5f))); };
    seen.dx = seen.peak_x + unbias(fx);
    seen.dy = seen.peak_y + unbias(fy);
    seen.peak = response[at] + 0.25f * (fx * (response[at + 1] - response[at - 1]) + fy * (response[at + kCells] - response[at - kCells]));
}

bool look(const FilterState& state, const Frame& frame, double x, double y, Workspace& work, Sighting& seen, float prior_x = 0, float prior_y = 0) {
    seen.window = window_at(state, x, y);
    if (!extract_features(frame, seen.window, state.settings, work.patch, seen.features)) return false;
    look_up_colours(state, seen.features);
    transform(state, seen);
    locate(state, seen, prior_x, prior_y);
    return true;
}

CellBox target_box(const FilterState& state, const Sighting& seen, float padding = 1) {
    return {kHalf + seen.dx, kHalf + seen.dy, state.cells_wide / 2 * padding, state.cells_high / 2 * padding};
}

void shape_window(FilterState& state) {
    const FilterSettings& settings = state.settings;
    const double width = state.width + settings.context_pixels, height = state.height + settings.context_pixels;
    const float ratio = powf(float(width / height), 0.5f * (1 - settings.stretch));
    const float wide = clamp(kCells / settings.padding * ratio, 2.f, kCells * settings.max_extent);
    const float high = clamp(kCells / settings.padding / ratio, 2.f, kCells * settings.max_extent);
    state.cells_wide = max(float(wide * state.width / width), 1.f);
    state.cells_high = max(float(high * state.height / height), 1.f);
    const float sigma = sqrtf(wide * high) * settings.label_sigma;
    float gaussian[kCells];
    for (int i = 0; i < kCells; ++i) {
        const float from_centre = fabsf(i + 0.5f - kHalf), shift = min(i, kCells - i) / sigma;
        gaussian[i] = expf(-0.5f * shift * shift);
        state.window[i] = powf(cosf(kPi * from_centre / kCells), settings.window_power);
        const auto mask = [&](float side) { const float u = 2 * from_centre / side; return clamp(side / 2 * settings.mask_size - from_centre + 0.5f, 0.f, 1.f) / (1 + settings.mask_falloff * u * u); };
        state.mask_x[i] = mask(wide);
        state.mask_y[i] = mask(high);
    }
    for (int k = 0; k < kCells; ++k) {
        for (int i = 0; i < kCells; ++i) state.label[k] += gaussian[i] * kTwiddles<kCells>.re[k * i % kCells];
    }
}

bool start(FilterState& state, const Frame& frame, const Box& box, void* workspace) {
    const FlushDenormals flush;
    Workspace& work = *static_cast<Workspace*>(workspace);
    const FilterSettings settings = state.settings;
    memset((void*)&state, 0, sizeof state);
    state.settings = settings;
    state.x = (box.x1 + box.x2) / 2;
    state.y = (box.y1 + box.y2) / 2;
    state.width = box.x2 - box.x1;
    state.height = box.y2 - box.y1;
    shape_window(state);
    Sighting& seen = work.sightings[0];
    seen.dx = seen.dy = 0;
    if (!extract_features(frame, window_at(state, state.x, state.y), settings, work.patch, seen.features)) return false;
    learn_colours(state, seen.features, target_box(state, seen), 1);
    look_up_colours(state, seen.features);
    transform(state, seen);
    memcpy(state.model, seen.spectrum, sizeof state.model);
    for (int i = 0; i < settings.first_iterations; ++i) refine_filter(state, state.model, 1);
    state.model_response = inner_product(state.filter, state.model) + 1e-3f;
    work.summed.fill(seen.features.channels, {kHalf, kHalf, kHalf, kHalf});
    const CellBox padded = target_box(state, seen, settings.size_padding);
    follow_size(state.size_filters[0], work.summed, padded, settings.size_step, settings.size_step, 1, settings, work.size);
    if (settings.aspect_gain > 0) follow_size(state.size_filters[1], work.summed, padded, settings.aspect_step, -settings.aspect_step, 1, settings, work.size);
    work.summed.describe(target_box(state, seen), state.mean_descriptor);
    memcpy(state.last_descriptor, state.mean_descriptor, sizeof state.last_descriptor);
    state.usual_peak = 0.85f;
    state.usual_continuity = 0.9f;
    float mean[kDepth];
    work.summed.describe<1>(target_box(state, seen), mean);
    state.usual_colour = mean[kLikelihood] / settings.likelihood_weight;
    state.score = state.learning = 1;
    return true;
}

bool update(FilterState& state, const Frame& frame, void* workspace) {
    const FlushDenormals flush;
    Workspace& work = *static_cast<Workspace*>(workspace);
    const FilterSettings& settings = state.settings;
    Sighting *seen = work.sightings, *other = seen + 1;
    const auto keep_better = [&](float margin) {
        if (other->merit > margin * seen->merit) { Sighting* t = seen; seen = other; other = t; }
    };
    const double x = state.x + settings.momentum * state.velocity_x, y = state.y + settings.momentum * state.velocity_y;
    if (!look(state, frame, x, y, work, *seen)) return false;
    const double cell_width = seen->window.cell_width, cell_height = seen->window.cell_height;
    state.debug[7] = 1;
    if (seen->peak < settings.widen_below * state.usual_peak) {
        float margin = settings.widen_margin;
        for (int k = 0; k < 4; ++k) {
            const float dx = (k & 1 ? 1 : -1) * settings.widen_shift, dy = (k & 2 ? 1 : -1) * settings.widen_shift;
            if (!look(state, frame, x + dx * cell_width, y + dy * cell_height, work, *other, -dx, -dy)) return false;
            Sighting* before = seen;
            keep_better(margin);
            if (seen != before) margin = 1;
            state.debug[7] += 1;
        }
    }
    if (hypotf(seen->dx, seen->dy) > settings.recentre_shift) {
        if (!look(state, frame, seen->window.x + seen->dx * cell_width, seen->window.y + seen->dy * cell_height, work, *other)) return false;
        keep_better(0);
        state.debug[7] += 1;
    }
    const int age = int(++state.age);
    const bool sizing = age % int(settings.size_period) == 0;
    const float reach = sizing ? settings.size_padding * expf(kSizeSamples / 2 * max(settings.size_step, settings.aspect_step)) : 1;
    work.summed.fill(seen->features.channels, target_box(state, *seen, settings.edge_gain + settings.edge_aspect + settings.edge_centre > 0 ? max(reach, 1.6f) : reach));
    alignas(64) float descriptor[kDescriptorSize] = {}, mean[kDepth];
    const CellBox box = target_box(state, *seen);
    work.summed.describe(box, descriptor);
    const auto colour_of = [&](float x, float y, float a, float b) { work.summed.describe<1>({x, y, a, b}, mean); return mean[kLikelihood] / settings.likelihood_weight; };
    const float colour = colour_of(box.x, box.y, box.half_width, box.half_height);
    const float match = cosine(descriptor, state.mean_descriptor), continuity = cosine(descriptor, state.last_descriptor);
    const float relative = seen->peak / state.usual_peak, colour_ratio = (colour + 0.05f) / (state.usual_colour + 0.05f);
    const float change = logf((1.02f - continuity) / (1.02f - state.usual_continuity));
    const float signals[] = {seen->peak, relative, match, continuity, colour_ratio, change, state.lost};
    memcpy(state.debug, signals, sizeof signals);
    const float evidence = settings.w_bias + settings.w_peak * seen->peak + settings.w_relative * min(relative, 1.f) + settings.w_match * match + settings.w_continuity * continuity + settings.w_colour * clamp(colour_ratio, 0.f, 1.f) - settings.w_change * change - settings.w_lost * state.lost;
    state.score = 1 / (1 + expf(-evidence));
    state.lost = evidence < 0;
    if (state.lost) { state.velocity_x = state.velocity_y = 0; return true; }
    memcpy(state.last_descriptor, descriptor, sizeof descriptor);
    const float trust = clamp((relative - settings.trust_low) / (settings.trust_high - settings.trust_low), 0.f, 1.f);
    const float usual_rate = max(settings.usual_rate, 1.f / (age + 1));
    state.usual_peak += usual_rate * (seen->peak - state.usual_peak);
    state.usual_peak = max(state.usual_peak, 0.05f);
    state.usual_colour += usual_rate * (colour - state.usual_colour);
    state.usual_continuity += 0.2f * (continuity - state.usual_continuity);
    for_each_descriptor_vector([&](int at) { const Vec m = load(state.mean_descriptor + at); store(state.mean_descriptor + at, m + (load(descriptor + at) - m) * (0.05f * trust)); });

    float growth = 0, aspect = 0, nudge_x = 0, nudge_y = 0;
    if (settings.halves_gain > 0) {
        const Strain strain = strain_of_halves(state, seen->windowed, seen->peak_x, seen->peak_y);
        growth = settings.halves_gain * (strain.x + strain.y) / 2;
        aspect = settings.halves_aspect * (strain.x - strain.y) / 2;
    }
    if (settings.edge_gain + settings.edge_aspect + settings.edge_centre > 0) {
        const float a = box.half_width, b = box.half_height, e = settings.edge_band;
        const float inside = colour_of(box.x, box.y, 0.8f * a, 0.8f * b);
        const float outside = (colour_of(box.x, box.y, 1.6f * a, 1.6f * b) * 2.56f - colour_of(box.x, box.y, 1.2f * a, 1.2f * b) * 1.44f) / 1.12f;
        const float level = outside + settings.edge_level * (inside - outside), contrast = max(inside - outside, 0.f);
        const float l = colour_of(box.x - a, box.y, e * a, b) - level, r = colour_of(box.x + a, box.y, e * a, b) - level;
        const float t = colour_of(box.x, box.y - b, a, e * b) - level, d = colour_of(box.x, box.y + b, a, e * b) - level;
        growth += settings.edge_gain * contrast * (l + r + t + d) / 4;
        aspect += settings.edge_aspect * contrast * (l + r - t - d) / 4;
        nudge_x = settings.edge_centre * contrast * (r - l) * a;
        nudge_y = settings.edge_centre * contrast * (d - t) * b;
    }
    if (sizing) {
        const CellBox padded = target_box(state, *seen, settings.size_padding);
        const float rate = settings.size_period * trust;
        growth += settings.size_gain * settings.size_step * follow_size(state.size_filters[0], work.summed, padded, settings.size_step, settings.size_step, min(1.f, rate * settings.size_rate), settings, work.size);
        if (settings.aspect_gain > 0) aspect += settings.aspect_gain * settings.aspect_step * follow_size(state.size_filters[1], work.summed, padded, settings.aspect_step, -settings.aspect_step, min(1.f, rate * settings.aspect_rate), settings, work.size);
    }
    growth = growth * trust + settings.size_momentum * state.growth;
    aspect = aspect * trust - settings.aspect_return * state.aspect;
    state.growth += 0.2f * (growth - state.growth);
    state.aspect += aspect;
    seen->dx += nudge_x;
    seen->dy += nudge_y;
    const double new_x = clamp(seen->window.x + seen->dx * cell_width, 0.0, double(frame.width));
    const double new_y = clamp(seen->window.y + seen->dy * cell_height, 0.0, double(frame.height));
    state.velocity_x += settings.velocity_rate * (new_x - state.x - state.velocity_x);
    state.velocity_y += settings.velocity_rate * (new_y - state.y - state.velocity_y);
    state.x = new_x;
    state.y = new_y;
    state.width = clamp(state.width * expf(growth + aspect), 4.0, frame.width * 1.2);
    state.height = clamp(state.height * expf(growth - aspect), 4.0, frame.height * 1.2);
    if (age % int(settings.learning_period) == 0 && trust > 0 && state.learning) {
        const float frames = settings.learning_period * trust;
        learn_colours(state, seen->features, target_box(state, *seen), min(0.9f, frames * settings.colour_rate));
        blend_sample(state.model, seen->spectrum, seen->dx, seen->dy, min(1.f, frames * settings.learning_rate), state.model);
        if (settings.recency > 0) blend_sample(state.model, seen->spectrum, seen->dx, seen->dy, settings.recency * trust, work.mixed);
        refine_filter(state, settings.recency > 0 ? work.mixed : state.model, settings.dual_decay);
        state.model_response = max(inner_product(state.filter, state.model), 0.f) + 1e-3f;
    }
    return true;
}

bool correct(FilterState& state, const Frame& frame, const Box& box, float rate, void* workspace) {
    const FlushDenormals flush;
    Workspace& work = *static_cast<Workspace*>(workspace);
    Sighting& seen = work.sightings[0];
    seen.dx = seen.dy = 0;
    const Window window{(box.x1 + box.x2) / 2, (box.y1 + box.y2) / 2, (box.x2 - box.x1) / state.cells_wide, (box.y2 - box.y1) / state.cells_high};
    if (rate > 0 && !extract_features(frame, window, state.settings, work.patch, seen.features)) return false;
    state.x = window.x;
    state.y = window.y;
    state.width = box.x2 - box.x1;
    state.height = box.y2 - box.y1;
    state.lost = 0;
    if (rate == 0) return true;
    learn_colours(state, seen.features, target_box(state, seen), min(rate, 0.99f));
    look_up_colours(state, seen.features);
    transform(state, seen);
    blend_sample(state.model, seen.spectrum, 0, 0, rate, state.model);
    refine_filter(state, state.model, 1);
    state.model_response = max(inner_product(state.filter, state.model), 0.f) + 1e-3f;
    return true;
}

}  // namespace

const FilterKernels FT_FOR_TARGET(filter_kernels) = {sizeof(Workspace), start, correct, update};

}  // namespace fasttrack
