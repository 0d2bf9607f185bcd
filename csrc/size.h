// Estimating the target's size from the features that found its position.
#pragma once

#include "colour.h"
#include "correlation.h"

namespace fasttrack {
namespace {

constexpr int kUsedDepth = round_up(kChannels, kLanes);

// Sums of the features above and left of each cell corner, with the channels across the lanes.
// Any box then pools at the same small cost, to a fraction of a cell.
class SummedFeatures {
public:
    void fill(const Plane* channels, const CellBox& reach) {
        const CellRange columns(reach.x, reach.half_width + 0.5f), rows(reach.y, reach.half_height + 0.5f);
        left_ = min(columns.begin, kCells - round_up(columns.size(), kLanes));
        top_ = rows.begin;
        width_ = columns.end - left_;
        height_ = rows.size();
        memset(sums_[0], 0, sizeof sums_[0]);
        for (int y = 0; y < height_; ++y) {
            for (int c = 0; c < kUsedDepth; c += kLanes) {
                Vec total = {};
                store(sums_[y + 1][0] + c, total);
                for (int x = 0; x < width_; x += kLanes) {
                    Vec block[kLanes];
                    FT_UNROLL
                    for (int k = 0; k < kLanes; ++k) {
                        block[k] = c + k < kChannels ? load(channels[c + k] + (top_ + y) * kCells + left_ + x) : Vec{};
                    }
                    transpose(block);
                    FT_UNROLL
                    for (int k = 0; k < kLanes; ++k) {
                        total += block[k];
                        store(sums_[y + 1][x + k + 1] + c, total + load(sums_[y][x + k + 1] + c));
                    }
                }
            }
        }
    }

    // The mean features of kParts x kParts equal parts of the box.
    template <int kParts = kGrid>
    void describe(const CellBox& box, float* descriptor) const {
        Edge columns[kParts + 1], rows[kParts + 1];
        for (int k = 0; k <= kParts; ++k) {
            const float side = 2.f * k / kParts - 1;
            columns[k] = Edge(box.x + side * box.half_width - left_, width_);
            rows[k] = Edge(box.y + side * box.half_height - top_, height_);
        }
        const float per_cell = kParts * kParts / (4 * box.half_width * box.half_height);
        for (int c = 0; c < kUsedDepth; c += kLanes) {
            Vec above[kParts];
            for (int y = 0; y <= kParts; ++y) {
                Vec before = {};
                FT_UNROLL
                for (int x = 0; x <= kParts; ++x) {
                    const Vec corner = interpolate(columns[x], rows[y], c), strip = corner - before;
                    if (x && y) store(descriptor + ((y - 1) * kParts + x - 1) * kDepth + c, (strip - above[x - 1]) * per_cell);
                    if (x) above[x - 1] = strip;
                    before = corner;
                }
            }
        }
    }

private:
    struct Edge {
        int cell;
        float fraction;

        Edge() = default;
        Edge(float position, int size) {
            position = clamp(position, 0.f, size - 1e-3f);
            cell = int(position);
            fraction = position - cell;
        }
    };

    FT_INLINE Vec interpolate(Edge x, Edge y, int c) const {
        const auto along_x = [&](int row) {
            const Vec first = load(sums_[row][x.cell] + c);
            return first + (load(sums_[row][x.cell + 1] + c) - first) * x.fraction;
        };
        const Vec upper = along_x(y.cell);
        return upper + (along_x(y.cell + 1) - upper) * y.fraction;
    }

    alignas(64) float sums_[kCells + 1][kCells + 1][kDepth];
    int left_, top_, width_, height_;
};

template <class Visit>
FT_INLINE void for_each_descriptor_vector(Visit visit) {
    for (int part = 0; part < kDescriptorSize; part += kDepth) {
        FT_UNROLL
        for (int c = 0; c < kUsedDepth; c += kLanes) visit(part + c);
    }
}

float cosine(const float* a, const float* b) {
    Vec ab = {}, aa = {}, bb = {};
    for_each_descriptor_vector([&](int at) {
        const Vec u = load(a + at), v = load(b + at);
        ab += u * v;
        aa += u * u;
        bb += v * v;
    });
    return sum(ab) / sqrtf(sum(aa) * sum(bb) + 1e-8f);
}

struct alignas(64) SizeScratch {
    float samples[kSizeSamples][kDescriptorSize];
    float spectrum[kSizeFrequencies][2][kDescriptorSize];
};

// A 1-D correlation filter over boxes of graded size (DSST; Danelljan et al., 2014). Sample s is
// the box with its sides times exp(s * step). Returns the best s to a fraction, and learns it.
float follow_size(SizeFilter& filter, const SummedFeatures& summed, const CellBox& box,
                  float x_step, float y_step, float rate, const FilterSettings& settings, SizeScratch& scratch) {
    constexpr int kMiddle = kSizeSamples / 2;
    constexpr auto& kTurns = kTwiddles<kSizeSamples>;
    for (int s = -kMiddle; s <= kMiddle; ++s) {
        summed.describe({box.x, box.y, box.half_width * expf(s * x_step), box.half_height * expf(s * y_step)},
                        scratch.samples[s + kMiddle]);
    }
    alignas(64) float emphasis[kDepth];
    for (int c = 0; c < kDepth; ++c) emphasis[c] = c == kLikelihood ? settings.size_colour : 1;
    ComplexVec products[kSizeFrequencies] = {};
    Vec energies[kSizeFrequencies] = {};
    const float mean_share = settings.size_mean / kSizeSamples;
    for_each_descriptor_vector([&](int at) {
        Vec mean = {}, even[kMiddle + 1], odd[kMiddle + 1];
        FT_UNROLL
        for (int s = 0; s < kSizeSamples; ++s) mean += load(scratch.samples[s] + at);
        mean *= mean_share;
        FT_UNROLL
        for (int s = 0; s <= kMiddle; ++s) {
            const Vec hann = (0.5f + 0.5f * kTwiddles<kSizeSamples + 1>.re[s]) * (s ? 1 : 0.5f) * load(emphasis + at % kDepth);
            const Vec up = load(scratch.samples[kMiddle + s] + at), down = load(scratch.samples[kMiddle - s] + at);
            even[s] = (up + down - 2 * mean) * hann;
            odd[s] = (up - down) * hann;
        }
        FT_UNROLL
        for (int k = 0; k < kSizeFrequencies; ++k) {
            ComplexVec z = {even[0], Vec{}};
            FT_UNROLL
            for (int s = 1; s <= kMiddle; ++s) {
                z.re += even[s] * kTurns.re[k * s % kSizeSamples];
                if (k) z.im += odd[s] * kTurns.im[k * s % kSizeSamples];
            }
            store(scratch.spectrum[k][0] + at, z.re);
            store(scratch.spectrum[k][1] + at, z.im);
            products[k] = products[k] + correlate({load(filter.numerator[k][0] + at), load(filter.numerator[k][1] + at)}, z);
            energies[k] += z.re * z.re + z.im * z.im;
        }
    });
    float re[kSizeFrequencies], im[kSizeFrequencies];
    for (int k = 1; k < kSizeFrequencies; ++k) {
        const float spread = 2 * kPi * k / kSizeSamples * settings.size_sigma;
        const float gain = expf(-0.5f * spread * spread) / (filter.denominator[k] + settings.size_ridge);
        re[k] = sum(products[k].re) * gain;
        im[k] = sum(products[k].im) * gain;
    }
    float best = 0, highest = 0;
    for (int s = -kMiddle; s <= kMiddle; ++s) {
        float response = 0;
        for (int k = 1; k < kSizeFrequencies; ++k) {
            const int turn = k * (s + kSizeSamples) % kSizeSamples;
            response += re[k] * kTurns.re[turn] + im[k] * kTurns.im[turn];
        }
        if (response > highest) highest = response, best = s;
    }
    for (int iteration = 0; iteration < 2; ++iteration) {  // Newton's method between the samples.
        float slope = 0, curvature = 0;
        for (int k = 1; k < kSizeFrequencies; ++k) {
            const float omega = 2 * kPi * k / kSizeSamples, c = cosf(omega * best), s = sinf(omega * best);
            slope -= omega * (re[k] * s + im[k] * c);
            curvature += omega * omega * (re[k] * c - im[k] * s);
        }
        if (curvature > 1e-9f) best += clamp(slope / curvature, -0.5f, 0.5f);
    }
    for (int k = 1; k < kSizeFrequencies; ++k) {
        const float angle = 2 * kPi * k / kSizeSamples * best;
        const ComplexVec phase = {broadcast(cosf(angle) * rate), broadcast(sinf(angle) * rate)};
        auto& numerator = filter.numerator[k];
        for_each_descriptor_vector([&](int at) {
            const ComplexVec z = {load(scratch.spectrum[k][0] + at), load(scratch.spectrum[k][1] + at)};
            const ComplexVec blended = ComplexVec{load(numerator[0] + at), load(numerator[1] + at)} * (1 - rate) + z * phase;
            store(numerator[0] + at, blended.re);
            store(numerator[1] + at, blended.im);
        });
        filter.denominator[k] += rate * (sum(energies[k]) - filter.denominator[k]);
    }
    return best;
}

// Where a parabola through three equally spaced values peaks, relative to the middle one.
float parabola_peak(float before, float middle, float after) {
    const float curvature = 2 * middle - before - after;
    return curvature > 1e-12f ? clamp(0.5f * (after - before) / curvature, -1.f, 1.f) : 0;
}

struct Strain {
    float x, y;  // Relative growth along each axis.
};

// If the target has grown, the two halves of the filter match best when moved apart.
// `features` must be readable a row before its first plane and after its last.
Strain strain_of_halves(const FilterState& state, const Plane* features, int shift_x, int shift_y) {
    const float reach = state.settings.mask_size / 2;
    const CellRange columns(kHalf, state.cells_wide * reach), rows(kHalf, state.cells_high * reach);
    constexpr int kNudges[2] = {1, kCells};
    Vec responses[2][2][3] = {};  // By axis, half and nudge.
    for (int y = max(rows.begin, 1 - shift_y); y < min(rows.end, kCells - 1 - shift_y); ++y) {
        for (int x = columns.begin; x < columns.end; x += kLanes) {
            Vec centre = {}, nudged[2][2] = {};
            FT_UNROLL
            for (int c = 0; c < kChannels; ++c) {
                const Vec tap = load(state.taps[0] + c * kArea + y * kCells + x);
                const float* at = features[0] + c * kArea + (y + shift_y) * kCells + x + shift_x;
                centre += tap * load(at);
                FT_UNROLL
                for (int axis = 0; axis < 2; ++axis) {
                    nudged[axis][0] += tap * load(at - kNudges[axis]);
                    nudged[axis][1] += tap * load(at + kNudges[axis]);
                }
            }
            const Vec column = lane_numbers() + float(x), source = column + float(shift_x);
            const IntVec inside = (column < float(columns.end)) & (source >= 1) & (source < kCells - 1.f);
            const Vec levers[2] = {column + (0.5f - kHalf), broadcast(y + 0.5f - kHalf)};
            FT_UNROLL
            for (int k = 0; k < 4; ++k) {
                const int axis = k / 2, half = k % 2;
                const Vec weight = Vec(IntVec(max(half ? levers[axis] : -levers[axis], Vec{})) & inside);
                responses[axis][half][0] += weight * nudged[axis][0];
                responses[axis][half][1] += weight * centre;
                responses[axis][half][2] += weight * nudged[axis][1];
            }
        }
    }
    const auto parting = [&](int axis) {
        const auto peak = [](const Vec* r) { return parabola_peak(sum(r[0]), sum(r[1]), sum(r[2])); };
        return peak(responses[axis][1]) - peak(responses[axis][0]);
    };
    constexpr float kLeverage = 0.6f;  // The halves' centres of weight lie this much of a side apart.
    return {parting(0) / (kLeverage * state.cells_wide), parting(1) / (kLeverage * state.cells_high)};
}

}  // namespace
}  // namespace fasttrack
