// The extension module fasttrack.core._native.
#include "common/bindings.h"

PYBIND11_MODULE(_native, module) {
    using namespace fasttrack;
    set_target(best_target());
    module.def("best_target", [] { return int(best_target()); });
    module.def("current_target", [] { return int(current_target()); });
    module.def("set_target", [](int target) {
        if (target < 0 || target > best_target()) throw py::value_error("no such target here");
        set_target(Target(target));
    });
    // Version 1 pickles name the class `Filter`, which is gone.
    module.def("__getattr__", [](const std::string& name) -> py::object {
        if (name != "Filter") throw py::attribute_error(name);
        return py::module_::import("fasttrack.core.migration.short_term").attr("StoredFilter");
    });
    bind_background(module);
    bind_filter(module);
    bind_perceptron(module);
    bind_resample(module);
    bind_similarity(module);
    bind_yuv(module);
}
