#include "common/dispatch.h"

#include <atomic>

#if defined(__x86_64__)
#include <cpuid.h>
#endif

namespace fasttrack {
namespace {

std::atomic<Target> chosen_target{kBaseline};

}  // namespace

// Asks the processor itself, because under Zig __builtin_cpu_supports always says no.
Target best_target() {
#if defined(__x86_64__)
    const auto has = [](unsigned bits, unsigned wanted) { return (bits & wanted) == wanted; };
    unsigned a, b, c, d;
    if (!__get_cpuid(1, &a, &b, &c, &d) || !has(c, bit_OSXSAVE | bit_AVX | bit_FMA)) {
        return kBaseline;
    }
    // Wide registers are of use only if the system saves them when it switches threads.
    constexpr unsigned kAvxRegisters = 0x06, kAvx512Registers = 0xe0;
    unsigned saved;
    __asm__ volatile("xgetbv" : "=a"(saved), "=d"(d) : "c"(0));
    if (!has(saved, kAvxRegisters) || !__get_cpuid_count(7, 0, &a, &b, &c, &d) ||
        !has(b, bit_AVX2)) {
        return kBaseline;
    }
    const bool avx512 = has(b, bit_AVX512F | bit_AVX512BW | bit_AVX512DQ | bit_AVX512VL);
    return avx512 && has(saved, kAvx512Registers) ? kAvx512 : kAvx2;
#else
    return kBaseline;
#endif
}

Target current_target() { return chosen_target.load(std::memory_order_relaxed); }

void set_target(Target target) { chosen_target.store(target, std::memory_order_relaxed); }

}  // namespace fasttrack
