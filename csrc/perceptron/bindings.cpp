#include <pybind11/stl.h>

#include <algorithm>
#include <utility>
#include <vector>

#include "common/bindings.h"
#include "perceptron/perceptron.h"

namespace fasttrack {
namespace {

class Perceptron {
public:
    // Each layer is (outputs, inputs) weights and (outputs,) biases, as torch has them.
    explicit Perceptron(const std::vector<std::pair<Floats, Floats>>& layers) {
        if (layers.empty()) throw py::value_error("a perceptron needs a layer");
        for (const auto& [weights, bias] : layers) {
            if (weights.ndim() != 2 || bias.ndim() != 1 || bias.shape(0) != weights.shape(0) ||
                (outputs_ && weights.shape(1) != outputs_) || !weights.size() ||
                std::max(weights.shape(0), weights.shape(1)) > kMaxLayerWidth) {
                throw py::value_error("the layers' shapes do not fit together");
            }
            outputs_ = int(weights.shape(0));
            const int inputs = int(weights.shape(1));
            const int width = (outputs_ + kLayerStep - 1) / kLayerStep * kLayerStep;
            std::vector<Line>& lines = values_.emplace_back((inputs + 1) * width / kLayerStep);
            float* values = reinterpret_cast<float*>(lines.data());
            for (int output = 0; output < outputs_; ++output) {
                for (int i = 0; i < inputs; ++i) values[i * width + output] = weights.at(output, i);
                values[inputs * width + output] = bias.at(output);
            }
            layers_.push_back({values, values + inputs * width, inputs, width});
        }
    }

    // The rows may be a column of a wider table.
    Floats run(const py::array_t<float>& rows) const {
        if (rows.ndim() != 2 || rows.shape(1) != layers_[0].inputs ||
            (rows.size() && (rows.strides(1) != sizeof(float) || rows.strides(0) % sizeof(float)))) {
            throw py::value_error(py::str("expected rows of {} floats").format(layers_[0].inputs));
        }
        Floats out({rows.shape(0), py::ssize_t(outputs_)});
        perceptron_kernels().run(layers_.data(), int(layers_.size()), rows.data(),
                                 rows.strides(0) / py::ssize_t(sizeof(float)), rows.shape(0),
                                 outputs_, out.mutable_data());
        return out;
    }

private:
    struct alignas(64) Line {
        float values[kLayerStep];
    };
    std::vector<std::vector<Line>> values_;
    std::vector<Layer> layers_;
    int outputs_ = 0;
};

}  // namespace

void bind_perceptron(py::module_& module) {
    py::class_<Perceptron>(module, "Perceptron")
        .def(py::init<const std::vector<std::pair<Floats, Floats>>&>())
        .def("run", &Perceptron::run);
}

}  // namespace fasttrack
