// A few rows at a time go through all the layers, so that each weight is loaded once for them.
#include "common/simd.h"
#include "perceptron/perceptron.h"

namespace fasttrack {
namespace {

// Rows times vectors of sums fill most of the registers.
constexpr int kRows = kLanes == 16 ? 8 : 4;
constexpr int kVectors = 3;

using Block = float[kRows][kMaxLayerWidth];

template <int kCount>
FT_INLINE void multiply(const Layer& layer, const Block& in, int first, Vec floor, Block& out) {
    Vec sums[kRows][kCount];
    FT_UNROLL for (int row = 0; row < kRows; ++row) {
        FT_UNROLL for (int v = 0; v < kCount; ++v) {
            sums[row][v] = load(layer.bias + first + v * kLanes);
        }
    }
    for (int i = 0; i < layer.inputs; ++i) {
        const float* weights = layer.weights + i * layer.width + first;
        FT_UNROLL for (int row = 0; row < kRows; ++row) {
            FT_UNROLL for (int v = 0; v < kCount; ++v) {
                sums[row][v] += broadcast(in[row][i]) * load(weights + v * kLanes);
            }
        }
    }
    FT_UNROLL for (int row = 0; row < kRows; ++row) {
        FT_UNROLL for (int v = 0; v < kCount; ++v) {
            store(out[row] + first + v * kLanes, max(sums[row][v], floor));
        }
    }
}

void apply(const Layer& layer, const Block& in, bool is_rectified, Block& out) {
    const Vec floor = broadcast(is_rectified ? 0 : -INFINITY);
    int first = 0;
    for (; first + kVectors * kLanes <= layer.width; first += kVectors * kLanes) {
        multiply<kVectors>(layer, in, first, floor, out);
    }
    if (layer.width - first == 2 * kLanes) multiply<2>(layer, in, first, floor, out);
    if (layer.width - first == kLanes) multiply<1>(layer, in, first, floor, out);
}

void run(const Layer* layers, int depth, const float* rows, ptrdiff_t stride, size_t count,
         int outputs, float* out) {
    alignas(64) Block blocks[2];
    for (size_t first = 0; first < count; first += kRows) {
        for (size_t row = 0; row < kRows; ++row) {
            // The last row is repeated to fill the block.
            const float* source = rows + ptrdiff_t(min(first + row, count - 1)) * stride;
            memcpy(blocks[0][row], source, layers[0].inputs * sizeof(float));
        }
        for (int i = 0; i < depth; ++i) apply(layers[i], blocks[i % 2], i + 1 < depth, blocks[1 - i % 2]);
        for (size_t row = 0; row < kRows && first + row < count; ++row) {
            memcpy(out + (first + row) * outputs, blocks[depth % 2][row], outputs * sizeof(float));
        }
    }
}

}  // namespace

const PerceptronKernels FT_FOR_TARGET(perceptron_kernels) = {run};

}  // namespace fasttrack
