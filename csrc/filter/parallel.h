// Runs a filter kernel on many targets, spread over threads.
#pragma once

#include <algorithm>
#include <atomic>
#include <system_error>
#include <thread>
#include <vector>

#include "filter/filter.h"

namespace fasttrack {

// Starting a thread costs about as much as one update, and several if its core is busy decoding.
constexpr size_t kTargetsPerThread = 8;

struct alignas(64) CacheLine {
    char bytes[64];
};

// Scratch memory for the calling thread and its helpers, kept from call to call.
inline std::vector<std::vector<CacheLine>>& workspaces(size_t bytes, size_t count) {
    thread_local std::vector<std::vector<CacheLine>> kept;
    if (kept.size() < count) kept.resize(count);
    for (size_t i = 0; i < count; ++i) kept[i].resize(bytes / sizeof(CacheLine) + 1);
    return kept;
}

// Runs call(kernels, i, workspace) for each i below `count`, and says whether all returned true.
// Threads live for one call, so there is no pool for a forked child to wait on.
template <class Call>
bool run_in_parallel(size_t count, size_t threads, Call call) {
    const FilterKernels& kernels = filter_kernels();
    threads = std::max<size_t>(std::min(threads, count / kTargetsPerThread), 1);
    auto& scratch = workspaces(kernels.workspace_size, threads);
    std::atomic<size_t> next{0};
    std::atomic<bool> valid{true};
    const auto work = [&](size_t thread) {
        for (size_t i = next++; i < count; i = next++) {
            if (!call(kernels, i, scratch[thread].data())) valid = false;
        }
    };
    std::vector<std::thread> helpers;
    helpers.reserve(threads - 1);
    try {
        for (size_t thread = 1; thread < threads; ++thread) helpers.emplace_back(work, thread);
    } catch (const std::system_error&) {  // Out of threads; those that started share the work.
    }
    work(0);
    for (std::thread& helper : helpers) helper.join();
    return valid;
}

}  // namespace fasttrack
