// A changed pixel goes into the background at once, so a moving object leaves no trail. The others
// hardly do, so a slow change adds up until it shows.
#include "background/background.h"
#include "common/simd.h"

namespace fasttrack {
namespace {

constexpr float kMinChange = 10;     // Gray levels. Compression artefacts stay below.
constexpr float kNoiseMargin = 6;    // Times the median difference: four standard deviations.
constexpr float kFlickerMargin = 4;  // Times a pixel's own mean change, as in leaves and water.
constexpr float kFlickerRate = 1.0f / 128;
constexpr float kDriftRate = 1.0f / 64;  // The background follows daylight at this rate.
// Shares of the background's local contrast that are no change: even a fixed camera trembles, and a
// warped thumbnail fits badly because it is aliased.
constexpr float kEdgeMarginFixed = 0.3f, kEdgeMarginMoving = 0.6f;
constexpr int kExposureSamples = 200;

struct Exposure {
    float gain, offset, noise;
};

// Counts the values below each candidate, which vectorises, unlike a partition.
float median(const float* values, int count) {
    float low = -INFINITY, high = INFINITY;
    for (int i = 0; i < count; ++i) {
        const float candidate = values[i];
        if (!((candidate > low) & (candidate < high))) continue;
        int below = 0;
        for (int k = 0; k < count; ++k) below += values[k] < candidate;
        (below <= count / 2 ? low : high) = candidate;
    }
    return low;
}

// gray = gain * old + offset for most pixels, and the median error of that.
Exposure fit_exposure(const float* old, const float* gray, int size) {
    const int count = min(size, kExposureSamples);
    float x[kExposureSamples], y[kExposureSamples], error[kExposureSamples];
    for (int i = 0; i < count; ++i) {
        const int at = i * 7919 % size;  // A prime scatters the samples.
        x[i] = old[at], y[i] = gray[at], error[i] = y[i] - x[i];
    }
    const float shift = median(error, count);
    for (int i = 0; i < count; ++i) error[i] = fabsf(error[i] - shift);
    const float limit = 3 * median(error, count) + 1;
    double n = 0, sx = 0, sy = 0, xx = 0, xy = 0;
    for (int i = 0; i < count; ++i) {
        if (error[i] > limit) continue;
        n += 1, sx += x[i], sy += y[i], xx += x[i] * x[i], xy += x[i] * y[i];
    }
    // The term in n keeps the gain at 1 on a flat picture.
    const float gain = (xy - sx * sy / n + 100 * n) / (xx - sx * sx / n + 100 * n);
    const float offset = (sy - gain * sx) / n;
    for (int i = 0; i < count; ++i) error[i] = fabsf(y[i] - gain * x[i] - offset);
    return {gain, offset, median(error, count)};
}

// Calls `run(x, length)` over first..last - 1 in whole vectors of bytes, of which the last two may
// overlap. A row is so short that a scalar remainder would take longer than the rest.
template <class Run>
FT_INLINE void in_vectors(int first, int last, Run run) {
    constexpr int kBytes = 4 * kLanes;
    if (last - first < kBytes) return run(first, last - first);
    for (int x = first; x < last; x += kBytes) run(min(x, last - kBytes), kBytes);
}

// Indices are as wide as pointers: under -fwrapv, an int with an offset is loaded lane by lane.
FT_INLINE void compare(const float* gray, const float* old, int above, int below,
                       const float* flicker, int count, Exposure exposure, float edge_margin,
                       uint8_t* __restrict differs) {
    const float least = max(kMinChange, kNoiseMargin * exposure.noise);
    for (ptrdiff_t x = 0; x < count; ++x) {
        const float error = fabsf(gray[x] - exposure.gain * old[x] - exposure.offset);
        const float contrast = max(fabsf(old[x + 1] - old[x]), fabsf(old[x - 1] - old[x])) +
                               max(fabsf(old[x + above] - old[x]), fabsf(old[x + below] - old[x]));
        differs[x] = error > least + edge_margin * contrast + kFlickerMargin * flicker[x];
    }
}

// Keeps the differing pixels that have a differing neighbour. Noise comes one at a time.
FT_INLINE void confirm(const uint8_t* differs, int width, int count, uint8_t* __restrict changed) {
    const uint8_t *up = differs - width, *down = differs + width;
    for (ptrdiff_t x = 0; x < count; ++x) {
        changed[x] = differs[x] & (up[x - 1] | up[x] | up[x + 1] | differs[x - 1] | differs[x + 1] |
                                   down[x - 1] | down[x] | down[x + 1]);
    }
}

void follow(const float* gray, const uint8_t* changed, const uint8_t* is_free, int count,
            Exposure exposure, float* __restrict background, float* __restrict flicker) {
    for (int i = 0; i < count; ++i) {
        const float expected = exposure.gain * background[i] + exposure.offset;
        const float drifted = expected + kDriftRate * (gray[i] - expected);
        const float error = changed[i] * (gray[i] - drifted);
        background[i] = drifted + error;
        // The small constant keeps the value from decaying into slow denormal numbers.
        flicker[i] =
            (1 - kFlickerRate) * flicker[i] + 1e-6f + kFlickerRate * fabsf(error) * is_free[i];
    }
}

void subtract(const Background& background, const float* gray, const uint8_t* is_free,
              bool camera_moved, uint8_t* scratch, uint8_t* changed) {
    const auto [pixels, flicker, columns, height] = background;
    const int width = columns, size = width * height;
    const Exposure exposure = fit_exposure(pixels, gray, size);
    const float edge_margin = camera_moved ? kEdgeMarginMoving : kEdgeMarginFixed;
    uint8_t* differs = scratch + width;
    for (int y = 0; y < height; ++y) {
        const int above = y ? -width : 0, below = y + 1 < height ? width : 0;
        in_vectors(y * width + 1, (y + 1) * width - 1, [&](int at, int count) {
            compare(gray + at, background.pixels + at, above, below, background.flicker + at, count,
                    exposure, edge_margin, differs + at);
        });
    }
    changed[0] = changed[size - 1] = 0;
    confirm(differs + 1, width, size - 2, changed + 1);  // The first and last columns never differ.
    follow(gray, changed, is_free, size, exposure, pixels, flicker);
    // Warping it again and again would blur it.
    if (camera_moved) memcpy(pixels, gray, size * sizeof(float));
}

void warp(const Background& background, const float* gray, double scale, double dx, double dy,
          float* scratch, float* __restrict out) {
    const int width = background.width, height = background.height;
    float *left = scratch, *right = scratch + width, *__restrict line = scratch + 2 * width;
    int first = width, last = 0;
    for (int x = 0; x < width; ++x) {
        const double source = (x + 0.5 - dx) / scale - 0.5;
        if (!(source >= 0 && source < width - 1)) continue;
        left[x] = floor(source), right[x] = source - floor(source);
        first = min(first, x), last = x + 1;
    }
    memcpy(out, gray, size_t(width) * height * sizeof(float));
    for (int y = 0; y < height; ++y, out += width) {
        const double source = (y + 0.5 - dy) / scale - 0.5;
        if (!(source >= 0 && source < height - 1)) continue;
        const float* top = background.pixels + int(source) * width;
        const float down = source - floor(source);
        for (ptrdiff_t x = 0; x < width; ++x) line[x] = top[x] + down * (top[x + width] - top[x]);
        for (int x = first; x < last;) {
            const float* from = line + int(left[x]);
            // Unless the zoom is fast, neighbours mostly come from neighbours.
            if (x + kLanes <= last && left[x + kLanes - 1] - left[x] == kLanes - 1) {
                store(out + x, load(from) + load(right + x) * (load(from + 1) - load(from)));
                x += kLanes;
            } else {
                out[x] = from[0] + right[x] * (from[1] - from[0]);
                ++x;
            }
        }
    }
}

}  // namespace

const BackgroundKernels FT_FOR_TARGET(background_kernels) = {subtract, warp};

}  // namespace fasttrack
