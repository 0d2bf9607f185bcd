// Background subtraction on gray thumbnails.
#pragma once

#include <stdint.h>

#include "common/dispatch.h"

namespace fasttrack {

// Every plane has these dimensions and no padding.
struct Background {
    float* pixels;
    float* flicker;  // Each pixel's own mean change.
    int width, height;
};

struct BackgroundKernels {
    // Marks the pixels of `gray` that changed, and updates the background. Only those where
    // `is_free` is 1 may count as flicker. `scratch` holds (height + 2) * width zero bytes.
    void (*subtract)(const Background& background, const float* gray, const uint8_t* is_free,
                     bool camera_moved, uint8_t* scratch, uint8_t* changed);
    // Writes the background as a camera sees it after new = scale * old + (dx, dy). What has just
    // come into view is from `gray`. `scratch` holds 3 * width values.
    void (*warp)(const Background& background, const float* gray, double scale, double dx,
                 double dy, float* scratch, float* out);
};

FT_DECLARE_KERNELS(BackgroundKernels, background_kernels)

}  // namespace fasttrack
