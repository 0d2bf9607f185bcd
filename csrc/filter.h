// The correlation-filter tracker: its settings, its state, and the kernels that advance it.
#pragma once

#include "frame.h"

namespace fasttrack {

constexpr int kCells = 32;  // Along each side of the search window.
constexpr int kArea = kCells * kCells;
constexpr int kOrientations = 8;
constexpr int kChannels = kOrientations + 4;  // Then gray, two of chroma, and colour likelihood.
constexpr int kColourBins = 4096;
constexpr int kGrid = 6;    // A descriptor pools the features of a box into kGrid x kGrid parts.
constexpr int kDepth = 16;  // kChannels, padded to the widest vector.
constexpr int kDescriptorSize = kGrid * kGrid * kDepth;
constexpr int kSizeSamples = 9;
constexpr int kSizeFrequencies = kSizeSamples / 2 + 1;

struct FilterSettings {
    float cell_pixels = 3;
    float gaussian = 0;
    float padding = 2.96f;
    float context_pixels = 0;
    float stretch = 0.09f;
    float max_extent = 0.7f;
    float nearest_step = 1.5f;
    float noise_floor = 0.06f;
    float clip = 0.2f;
    float polarity_mix = 0;
    float gray_weight = 0.11f;
    float chroma_weight = 0.23f;
    float likelihood_weight = 0.92f;
    float attention = 0.136f;
    float window_power = 0.44f;
    float label_sigma = 0.077f;
    float penalty = 3.4f;
    float dual_decay = 0.95f;
    float mask_size = 1.26f;
    float mask_falloff = 0;
    float first_iterations = 3;
    float learning_rate = 0.019f;
    float learning_period = 2;
    float recency = 0;
    float colour_vote = 0.4f;
    float colour_vote_size = 0.47f;
    float colour_rate = 0.016f;
    float colour_inner = 1;
    float colour_ring = 0.65f;
    float colour_prior = 0.87f;
    float colour_smoothing = 1e-4f;
    float distance_penalty = 0.12f;
    float momentum = 0;
    float velocity_rate = 0.33f;
    float peak_gain = 1;
    float size_period = 2;
    float size_padding = 1.16f;
    float size_mean = 0.85f;
    float size_sigma = 1.28f;
    float size_step = 0.11f;
    float size_rate = 0.019f;
    float size_gain = 1;
    float size_ridge = 0.01f;
    float size_colour = 1;
    float aspect_step = 0.09f;
    float aspect_gain = 0;
    float aspect_rate = 0.019f;
    float aspect_return = 0;
    float halves_gain = 0.15f;
    float halves_aspect = 0;
    float edge_gain = 0;
    float edge_aspect = 0;
    float edge_level = 0.4f;
    float edge_band = 0.2f;
    float edge_centre = 0;
    float size_momentum = 0;
    float recentre_shift = 20;
    float widen_below = 0;
    float widen_shift = 8;
    float widen_margin = 1.3f;
    float trust_low = -1;
    float trust_high = 0;
    float usual_rate = 0.05f;
    float w_bias = -4.5f;
    float w_peak = 0;
    float w_relative = 6.0f;
    float w_match = 4.0f;
    float w_continuity = 0;
    float w_colour = 0;
    float w_change = 1.0f;
    float w_lost = 3.0f;
};

using Plane = float[kArea];

struct SizeFilter {
    float numerator[kSizeFrequencies][2][kDescriptorSize];
    float denominator[16];
};

struct alignas(64) FilterState {
    Plane model[kChannels];
    Plane filter[kChannels];
    Plane dual[kChannels];
    Plane taps[kChannels];
    float foreground[kColourBins], background[kColourBins], likelihood[kColourBins];
    SizeFilter size_filters[2];
    float mean_descriptor[kDescriptorSize], last_descriptor[kDescriptorSize];
    float label[kCells], window[kCells], mask_x[kCells], mask_y[kCells];
    double x, y, width, height;
    float cells_wide, cells_high;
    float velocity_x, velocity_y, growth, aspect;
    float model_response, usual_peak, usual_colour, usual_continuity;
    float age, lost, learning, score;
    float debug[8];
    FilterSettings settings;
};

struct FilterKernels {
    size_t workspace_size;
    bool (*start)(FilterState& state, const Frame& frame, const Box& box, void* workspace);
    bool (*correct)(FilterState& state, const Frame& frame, const Box& box, float rate, void* workspace);
    bool (*update)(FilterState& state, const Frame& frame, void* workspace);
};

FT_DECLARE_KERNELS(FilterKernels, filter_kernels)

}  // namespace fasttrack
