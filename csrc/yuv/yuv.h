// A decoded 8-bit 4:2:0 picture, and the kernels that read it without converting all of it.
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "common/dispatch.h"

namespace fasttrack {

// The conversion to BGR in FFmpeg's fixed point: gains have 13 fractional bits.
struct YuvMatrix {
    int16_t black, luma, u_blue, u_green, v_green, v_red;
};

// The width and the height are even. Strides are in bytes.
struct Yuv {
    const uint8_t *y, *u, *v;
    ptrdiff_t y_stride, u_stride, v_stride;
    int width, height;
    YuvMatrix matrix;
};

struct YuvKernels {
    // Converts columns x1 to x2 - 1 of rows y1 to y2 - 1, all even, into a whole BGR picture.
    void (*to_bgr)(const Yuv& picture, int x1, int y1, int x2, int y2, uint8_t* bgr);
    // Writes the full-range luma of 2x2 pixels at the middle of each square of `stride` pixels.
    // `scratch` holds width + 1 values.
    void (*gray)(const Yuv& picture, int stride, int columns, int rows, uint16_t* scratch,
                 float* out);
    // Writes the BGR pixel at the middle of each cell of a grid with at most kMaxSamples columns.
    void (*sample)(const Yuv& picture, int columns, int rows, uint8_t* bgr);
};

constexpr int kMaxSamples = 64;

FT_DECLARE_KERNELS(YuvKernels, yuv_kernels)

}  // namespace fasttrack
