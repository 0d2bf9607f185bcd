#include <pybind11/stl.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <vector>

#include "common/bindings.h"
#include "yuv/yuv.h"

namespace fasttrack {
namespace {

// Boxes are converted in tiles, so that an overlap is converted once and vectors stay full.
constexpr int kTileWidth = 64, kTileHeight = 8;

using Bytes = py::array_t<uint8_t, py::array::c_style>;

// A position in tiles, rounded down and kept within 0..count. NaN gives 0.
int tile_at(double tiles, int count) { return tiles > 0 ? int(std::min<double>(tiles, count)) : 0; }

// Holds the three planes' buffers for as long as it lives.
class YuvPlanes {
public:
    YuvPlanes(const std::array<py::buffer, 3>& planes, const std::array<ptrdiff_t, 3>& strides,
              int width, int height, const std::array<int16_t, 6>& matrix) {
        if (width < 2 || height < 2 || width % 2 || height % 2) {
            throw py::value_error("a 4:2:0 picture has an even width and height");
        }
        const uint8_t* data[3];
        for (int k = 0; k < 3; ++k) {
            const py::buffer_info& buffer = buffers_[k] = planes[k].request();
            const int columns = k ? width / 2 : width, rows = k ? height / 2 : height;
            if (!PyBuffer_IsContiguous(buffer.view(), 'C') || strides[k] < columns ||
                buffer.view()->len < (rows - 1) * strides[k] + columns) {
                throw py::value_error("a plane is not contiguous, or too small for the picture");
            }
            data[k] = static_cast<const uint8_t*>(buffer.ptr);
        }
        const auto [black, luma, u_blue, u_green, v_green, v_red] = matrix;
        picture_ = {data[0],    data[1],    data[2],
                    strides[0], strides[1], strides[2],
                    width,      height,     {black, luma, u_blue, u_green, v_green, v_red}};
    }

    py::tuple thumbnails(int stride, const std::array<int, 2>& samples) const {
        const auto [sample_columns, sample_rows] = samples;
        if (stride < 1 || sample_rows < 1 || sample_columns < 1 || sample_columns > kMaxSamples) {
            throw py::value_error("the stride or the number of samples is out of range");
        }
        const int rows = std::max(picture_.height / stride, 1);
        const int columns = std::max(picture_.width / stride, 1);
        py::array_t<float> gray({rows, columns});
        Bytes bgr({sample_rows, sample_columns, 3});
        thread_local std::vector<uint16_t> scratch;
        scratch.resize(picture_.width + 1);
        yuv_kernels().gray(picture_, stride, columns, rows, scratch.data(), gray.mutable_data());
        yuv_kernels().sample(picture_, sample_columns, sample_rows, bgr.mutable_data());
        return py::make_tuple(gray, bgr);
    }

    void convert(const Doubles& xyxy, Bytes out) const {
        const int width = picture_.width, height = picture_.height;
        if (out.ndim() != 3 || out.shape(0) != height || out.shape(1) != width ||
            out.shape(2) != 3) {
            throw py::value_error("out must have the picture's shape");
        }
        const auto* boxes = reinterpret_cast<const Box*>(xyxy.data());
        const size_t count = xyxy.size() / 4;
        uint8_t* bgr = out.mutable_data();

        py::gil_scoped_release release;
        const int columns = (width - 1) / kTileWidth + 1, rows = (height - 1) / kTileHeight + 1;
        thread_local std::vector<uint8_t> is_wanted;
        is_wanted.assign(size_t(columns) * rows, 0);
        for (const Box* box = boxes; box < boxes + count; ++box) {
            const int left = tile_at(box->x1 / kTileWidth, columns);
            const int right = tile_at(std::ceil(box->x2 / kTileWidth), columns);
            const int bottom = tile_at(std::ceil(box->y2 / kTileHeight), rows);
            for (int row = tile_at(box->y1 / kTileHeight, rows); row < bottom; ++row) {
                std::fill_n(is_wanted.data() + row * columns + left, std::max(right - left, 0), 1);
            }
        }
        for (int row = 0; row < rows; ++row) {
            const uint8_t *first = is_wanted.data() + row * columns, *last = first + columns;
            for (const uint8_t *from, *to = first; (from = std::find(to, last, 1)) != last;) {
                to = std::find(from, last, 0);
                yuv_kernels().to_bgr(picture_, int(from - first) * kTileWidth, row * kTileHeight,
                                     std::min(int(to - first) * kTileWidth, width),
                                     std::min((row + 1) * kTileHeight, height), bgr);
            }
        }
    }

private:
    std::array<py::buffer_info, 3> buffers_;
    Yuv picture_;
};

}  // namespace

void bind_yuv(py::module_& module) {
    py::class_<YuvPlanes>(module, "YuvPlanes")
        .def(py::init<const std::array<py::buffer, 3>&, const std::array<ptrdiff_t, 3>&, int, int,
                      const std::array<int16_t, 6>&>())
        .def("thumbnails", &YuvPlanes::thumbnails)
        .def("convert", &YuvPlanes::convert, py::arg("xyxy"), py::arg("out").noconvert());
}

}  // namespace fasttrack
