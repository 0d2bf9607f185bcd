// What the files that bind kernels to Python share.
#pragma once

#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>

#include "common/frame.h"

namespace fasttrack {

namespace py = pybind11;

using Doubles = py::array_t<double, py::array::c_style | py::array::forcecast>;
using Floats = py::array_t<float, py::array::c_style | py::array::forcecast>;

// Views an array that fasttrack.core.frames.as_frame has checked.
Frame view_frame(const py::array& array);

// Raises the error for a kernel that met a bad float pixel.
void check_pixels(bool valid);

void bind_background(py::module_& module);
void bind_filter(py::module_& module);
void bind_perceptron(py::module_& module);
void bind_resample(py::module_& module);
void bind_similarity(py::module_& module);
void bind_yuv(py::module_& module);

}  // namespace fasttrack
