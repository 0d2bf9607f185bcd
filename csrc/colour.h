// Colour histograms of the target and its surroundings, and the likelihood that they give.
#pragma once

#include "cells.h"

namespace fasttrack {
namespace {

// A box in cells of the window.
struct CellBox {
    float x, y, half_width, half_height;
};

struct CellRange {
    int begin, end;

    CellRange(float centre, float half)
        : begin(int(clamp(centre - half + 0.5f, 0.f, kCells - 1.f))),
          end(int(clamp(centre + half + 0.5f, begin + 1.f, float(kCells)))) {}

    int size() const { return end - begin; }
};

void count_colours(const Features& features, int y, int begin, int end, float weight,
                   float* histogram) {
    for (int cell = y * kCells + begin; cell < y * kCells + end; ++cell) {
        for (const auto& bins : features.colour_bins) histogram[bins[cell]] += weight;
    }
}

void learn_colours(FilterState& state, const Features& features, const CellBox& box, float rate) {
    const FilterSettings& settings = state.settings;
    const CellRange inner_x(box.x, box.half_width * settings.colour_inner), inner_y(box.y, box.half_height * settings.colour_inner);
    const float ring = settings.colour_ring * sqrtf(box.half_width * box.half_height);
    const CellRange x(box.x, box.half_width), y(box.y, box.half_height);
    const CellRange outer_x(box.x, box.half_width + ring), outer_y(box.y, box.half_height + ring);
    // Counts go in before the decay, which then happens in the pass that finds the likelihood.
    const float keep = rate < 1 ? 1 - rate : 1, share = rate / keep / kColourSamples;
    const float inside = share / (inner_x.size() * inner_y.size());
    const float outside = share / max(outer_x.size() * outer_y.size() - x.size() * y.size(), 1);
    for (int row = inner_y.begin; row < inner_y.end; ++row) {
        count_colours(features, row, inner_x.begin, inner_x.end, inside, state.foreground);
    }
    for (int row = outer_y.begin; row < outer_y.end; ++row) {
        const bool beside = row >= y.begin && row < y.end;
        count_colours(features, row, outer_x.begin, beside ? x.begin : x.end, outside, state.background);
        count_colours(features, row, x.end, outer_x.end, outside, state.background);
    }
    const float smoothing = settings.colour_smoothing, prior = settings.colour_prior * smoothing;
    for (int bin = 0; bin < kColourBins; bin += kLanes) {
        const Vec target = load(state.foreground + bin) * keep, other = load(state.background + bin) * keep;
        store(state.foreground + bin, target);
        store(state.background + bin, other);
        store(state.likelihood + bin, (target + prior) / (target + other + smoothing));
    }
}

// How likely each cell is to belong to the target, by colour alone.
void look_up_colours(const FilterState& state, Features& features) {
    static_assert(kColourSamples == 2);
    const float* likelihood = state.likelihood;
    for (int cell = 0; cell < kArea; ++cell) {
        features.channels[kLikelihood][cell] = 0.5f * (likelihood[features.colour_bins[0][cell]] +
                                                       likelihood[features.colour_bins[1][cell]]);
    }
}

// out = the mean of `plane` over the box around each cell corner, times `weight`, plus out.
void add_box_means(const float* plane, int half_width, int half_height, float weight, float* out) {
    constexpr int kStride = 2 * kCells;
    alignas(64) float padded[kCells * kStride + kCells] = {};
    float* columns = padded + kCells;
    for (int x = 0; x < kCells; x += kLanes) {
        Vec total = {};
        for (int y = -half_height; y < kCells; ++y) {
            if (y >= 0) store(columns + y * kStride + x, total);
            if (y + half_height < kCells) total += load(plane + (y + half_height) * kCells + x);
            if (y >= half_height) total -= load(plane + (y - half_height) * kCells + x);
        }
    }
    weight /= 4 * half_width * half_height;
    for (int y = 0; y < kCells; ++y) {
        for (int x = 0; x < kCells; x += kLanes) {
            Vec total = {};
            for (int k = -half_width; k < half_width; ++k) total += load(columns + y * kStride + x + k);
            store(out + y * kCells + x, load(out + y * kCells + x) + total * weight);
        }
    }
}

}  // namespace
}  // namespace fasttrack
