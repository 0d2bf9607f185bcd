// Dense layers, for networks so small that a runtime's call would cost more than their arithmetic.
#pragma once

#include <stddef.h>

#include "common/dispatch.h"

namespace fasttrack {

// A layer's outputs are padded to a multiple of this, which is the widest vector.
constexpr int kLayerStep = 16;
constexpr int kMaxLayerWidth = 256;

struct Layer {
    const float* weights;  // (inputs, width), row by row.
    const float* bias;     // (width,)
    int inputs, width;
};

struct PerceptronKernels {
    // Runs `count` rows, `stride` floats apart, through the layers with ReLU between them, and
    // writes the first `outputs` values of each.
    void (*run)(const Layer* layers, int depth, const float* rows, ptrdiff_t stride, size_t count,
                int outputs, float* out);
};

FT_DECLARE_KERNELS(PerceptronKernels, perceptron_kernels)

}  // namespace fasttrack
