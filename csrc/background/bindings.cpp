#include <pybind11/stl.h>

#include <algorithm>
#include <array>
#include <vector>

#include "background/background.h"
#include "common/bindings.h"

namespace fasttrack {
namespace {

using Plane = py::array_t<float, py::array::c_style>;
using Mask = py::array_t<uint8_t, py::array::c_style>;

Mask subtract_background(const Plane& gray, Plane pixels, Plane flicker, const Mask& is_free,
                         const std::array<double, 3>& transform) {
    const py::array* planes[] = {&gray, &pixels, &flicker, &is_free};
    for (const py::array* each : planes) {
        if (each->ndim() != 2 || !each->size() || each->shape(0) != gray.shape(0) ||
            each->shape(1) != gray.shape(1)) {
            throw py::value_error("the thumbnail and its background must have one (H, W) shape");
        }
    }
    const int width = gray.shape(1), height = gray.shape(0);
    const Background background{pixels.mutable_data(), flicker.mutable_data(), width, height};
    Mask mask({height, width});
    uint8_t* changed = mask.mutable_data();
    const auto [scale, dx, dy] = transform;
    const bool camera_moved = scale != 1 || dx != 0 || dy != 0;
    const size_t size = size_t(width) * height;

    const BackgroundKernels& kernels = background_kernels();
    if (camera_moved) {
        thread_local std::vector<float> warped;
        warped.resize(size + 3 * width);
        kernels.warp(background, gray.data(), scale, dx, dy, warped.data() + size, warped.data());
        std::copy_n(warped.data(), size, background.pixels);
    }
    thread_local std::vector<uint8_t> scratch;
    scratch.assign(size + 2 * width, 0);
    kernels.subtract(background, gray.data(), is_free.data(), camera_moved, scratch.data(),
                     changed);
    return mask;
}

}  // namespace

void bind_background(py::module_& module) {
    module.def("subtract_background", subtract_background, py::arg("gray"),
               py::arg("background").noconvert(), py::arg("flicker").noconvert(),
               py::arg("is_free"), py::arg("transform"));
}

}  // namespace fasttrack
