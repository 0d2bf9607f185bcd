// From pixels to planes of kCells x kCells features.
#pragma once

#include "filter.h"
#include "resample.h"

namespace fasttrack {
namespace {

constexpr int kMaxCellPixels = 3;
constexpr int kMaxPatch = kMaxCellPixels * kCells;
constexpr int kGray = kOrientations, kBlueness = kGray + 1, kRedness = kGray + 2;
constexpr int kLikelihood = kGray + 3;
constexpr int kColourSamples = 2;  // Pixels of each cell whose colour is looked up.

// The part of the frame that the cells cover.
struct Window {
    double x, y;                     // Its centre.
    double cell_width, cell_height;  // In pixels of the frame.
};

// A patch row holds the first pixel of every cell, then the second of every cell, and so on.
struct alignas(64) PatchScratch {
    uint32_t pixels[kMaxPatch * kMaxPatch];
    float gray[(kMaxPatch + 6) * kMaxPatch];
    char resampler[Resampler::scratch_size(kMaxPatch)];
};

struct alignas(64) Features {
    Plane channels[kChannels];
    uint32_t colour_bins[kColourSamples][kArea];
};

template <int kCell>
bool sample_patch(const Frame& frame, const Window& window, const FilterSettings& settings, PatchScratch& scratch) {
    constexpr int kSide = kCell * kCells, kPrefetchRows = 6;
    const auto axis = [&](double centre, double cell, int size) {
        return Axis{centre - cell * kCells / 2, cell / kCell, size, cell / kCell > settings.nearest_step, false};
    };
    Resampler resampler(frame, axis(window.x, window.cell_width, frame.width),
                        axis(window.y, window.cell_height, frame.height), kSide, kCell, 0,
                        scratch.resampler);
    for (int y = -kPrefetchRows; y < kSide; ++y) {
        if (y + kPrefetchRows < kSide) resampler.prefetch(y + kPrefetchRows);
        if (y >= 0) resampler.sample_row(y, scratch.pixels + y * kSide);
    }
    return resampler.valid();
}

// Gray pixels, and each cell's mean gray, chroma and colour bins.
template <int kCell>
void split_colours(const uint32_t* pixels, float* gray, Features& features) {
    constexpr int kSide = kCell * kCells;
    constexpr float kMean = 1.f / (255 * kCell * kCell);
    for (int cell = 0; cell < kArea; cell += kLanes) {
        const int corner = cell / kCells * kCell * kSide + cell % kCells;
        PixelVec blue_red = {}, green = {};
        FT_UNROLL
        for (int k = 0; k < kCell * kCell; ++k) {
            const int at = corner + k * kCells;
            const PixelVec pixel = load<PixelVec>(pixels + at);
            const PixelVec outer = pixel & 0xff00ff, twice_green = pixel >> 7 & 0x1fe;
            blue_red += outer;
            green += twice_green;
            store(gray + at, to_float(IntVec((outer & 0xff) + (outer >> 16) + twice_green)));
            if (k == 0 || k == kCell * kCell - 1) {
                const PixelVec bin = (pixel >> 4 & 0xf) | (pixel >> 8 & 0xf0) | (pixel >> 12 & 0xf00);
                store(features.colour_bins[k != 0] + cell, bin);
            }
        }
        const Vec b = to_float(IntVec(blue_red & 0xffff)), r = to_float(IntVec(blue_red >> 16));
        const Vec g = to_float(IntVec(green)) * 0.5f;
        store(features.channels[kGray] + cell, (b + 2 * g + r) * (kMean / 4));
        store(features.channels[kBlueness] + cell, (b - (g + r) * 0.5f) * kMean);
        store(features.channels[kRedness] + cell, (r - g) * kMean);
    }
}

// Splits a gradient between the two nearest of eight directions, as the sides of a parallelogram.
// This needs no arctangent and no square root. Diagonal parts lack their factor of sqrt(2).
FT_INLINE void split_gradient(Vec dx, Vec dy, Vec* parts) {
    const Vec right = max(dx, Vec{}), left = right - dx, down = max(dy, Vec{}), up = down - dy;
    parts[1] = min(right, down);
    parts[3] = min(left, down);
    parts[5] = min(left, up);
    parts[7] = min(right, up);
    parts[0] = right - parts[1] - parts[7];
    parts[2] = down - parts[1] - parts[3];
    parts[4] = left - parts[3] - parts[5];
    parts[6] = up - parts[5] - parts[7];
}

// The share of a cell's k-th pixel that goes to the next cell; if negative, to the one before.
template <int kCell>
constexpr float spill(int k) {
    return (k + 0.5f) / kCell - 0.5f;
}

// Sums a row of pixels into cells with triangular weights.
template <int kCell>
FT_INLINE Vec pool_columns(const float* row, Vec has_left, Vec has_right) {
    Vec total = {};
    FT_UNROLL
    for (int k = 0; k < kCell; ++k) {
        const float share = spill<kCell>(k);
        total += load(row + k * kCells) * (1 - fabsf(share));
        if (share > 0) total += load(row + k * kCells - 1) * (has_left * share);
        if (share < 0) total += load(row + k * kCells + 1) * (has_right * -share);
    }
    return total;
}

// Histograms of gradient direction, each pixel shared between its four nearest cells.
template <int kCell>
void pool_gradients(float* gray, Plane* histograms) {
    constexpr int kSide = kCell * kCells, kPad = 16;
    constexpr float kUnit = 1.f / (4 * 255 * kCell * kCell);
    for (int y = 1; y <= kCell; ++y) {
        memcpy(gray - y * kSide, gray, kSide * sizeof(float));
        memcpy(gray + (kSide - 1 + y) * kSide, gray + (kSide - 1) * kSide, kSide * sizeof(float));
    }
    alignas(64) float carried[kOrientations][kSide] = {};
    alignas(64) float pooled[kOrientations + 2][kSide] = {};
    (void)kPad;
    // Each band of rows lies between the centres of cell rows `y` and `y + 1`.
    for (int y = -1; y < kCells; ++y) {
        for (int x = 0; x < kSide; x += kLanes) {
            const int phase = x / kCells;
            const Vec cell = lane_numbers() + float(x % kCells);
            const int left = phase ? -kCells : kSide - kCells - 1;
            const int right = phase < kCell - 1 ? kCells : kCells - kSide + 1;
            const IntVec inside = cell != (phase == 0 ? 0.f : phase == kCell - 1 ? kCells - 1.f : -1.f);
            Vec upper[kOrientations], lower[kOrientations];
            FT_UNROLL
            for (int k = 0; k < kCell; ++k) {
                const float* at = gray + (y * kCell + kCell / 2 + k) * kSide + x;
                const float share = spill<kCell>(kCell / 2 + k);
                Vec parts[kOrientations];
                split_gradient(Vec(IntVec(load(at + right) - load(at + left)) & inside),
                               load(at + kSide) - load(at - kSide), parts);
                FT_UNROLL
                for (int o = 0; o < kOrientations; ++o) {
                    upper[o] = (k ? upper[o] : load(carried[o] + x)) + parts[o] * (1 - share);
                    lower[o] = k > kCell % 2 ? lower[o] + parts[o] * share : parts[o] * share;
                }
            }
            FT_UNROLL
            for (int o = 0; o < kOrientations; ++o) {
                store(pooled[o + 1] + x, upper[o]);
                store(carried[o] + x, lower[o]);
            }
        }
        if (y < 0) continue;
        for (int x = 0; x < kCells; x += kLanes) {
            const Vec cell = lane_numbers() + float(x);
            const Vec has_left = min(cell, broadcast(1)), has_right = min(kCells - 1.f - cell, broadcast(1));
            FT_UNROLL
            for (int o = 0; o < kOrientations; ++o) {
                store(histograms[o] + y * kCells + x, pool_columns<kCell>(pooled[o + 1] + x, has_left, has_right) *
                                                          (o % 2 ? kUnit * 1.41421356f : kUnit));
            }
        }
    }
}

// Divides each histogram by the gradient energy around it, and clips it.
void normalise_histograms(Plane* histograms, const FilterSettings& settings) {
    constexpr int kStride = kCells + 16;
    alignas(64) float padded[kCells * kStride + 16];
    float* energy = padded + 16;
    for (int y = 0; y < kCells; ++y) {
        float* row = energy + y * kStride;
        for (int x = 0; x < kCells; x += kLanes) {
            Vec total = {};
            FT_UNROLL
            for (int o = 0; o < kOrientations; ++o) {
                const Vec value = load(histograms[o] + y * kCells + x);
                total += value * value;
            }
            store(row + x, total);
        }
        row[-1] = row[0];
        row[kCells] = row[kCells - 1];
    }
    const Vec clip = broadcast(settings.clip);
    const float floor = settings.noise_floor * settings.noise_floor, mix = settings.polarity_mix;
    for (int x = 0; x < kCells; x += kLanes) {
        const auto across = [&](int y) {
            const float* at = energy + y * kStride + x;
            return load(at - 1) + 2 * load(at) + load(at + 1);
        };
        Vec above = across(0), here = above;
        for (int y = 0; y < kCells; ++y) {
            const Vec below = across(min(y + 1, kCells - 1));
            const Vec gain = 1 / sqrt((above + 2 * here + below) * 0.25f + floor);
            FT_UNROLL
            for (int o = 0; o < kOrientations / 2; ++o) {
                float *at = histograms[o] + y * kCells + x, *opposite = at + kOrientations / 2 * kArea;
                const Vec a = min(load(at) * gain, clip), b = min(load(opposite) * gain, clip);
                store(at, a + mix * b);
                store(opposite, b + mix * a);
            }
            above = here;
            here = below;
        }
    }
}

template <int kCell>
bool extract_with(const Frame& frame, const Window& window, const FilterSettings& settings,
                  PatchScratch& scratch, Features& features) {
    if (!sample_patch<kCell>(frame, window, settings, scratch)) return false;
    float* gray = scratch.gray + kMaxCellPixels * kMaxPatch;
    split_colours<kCell>(scratch.pixels, gray, features);
    pool_gradients<kCell>(gray, features.channels);
    normalise_histograms(features.channels, settings);
    return true;
}

// Fills every channel but the likelihood.
bool extract_features(const Frame& frame, const Window& window, const FilterSettings& settings,
                      PatchScratch& scratch, Features& features) {
    return (settings.cell_pixels == 3 ? extract_with<3> : extract_with<2>)(frame, window, settings, scratch, features);
}

}  // namespace
}  // namespace fasttrack
