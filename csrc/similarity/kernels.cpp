// Reading tiles, and turning their correlations into SSD, NCC and ZNCC scores.
#include "similarity/fft.h"

namespace fasttrack {
namespace {

constexpr int kDoubles = kLanesOf<double>;

// A stride known at compile time lets the loop vectorise; 0 stands for any other.
template <class Pixel, int kStride, class T>
void read_row(const uint8_t* __restrict pixels, ptrdiff_t stride, int count, double centre,
              T* __restrict out) {
    for (int i = 0; i < count; ++i) {
        const Pixel pixel = load<Pixel>(pixels + i * (kStride ? kStride * sizeof(Pixel) : stride));
        if constexpr (sizeof(Pixel) <= 2) out[i] = T(int(pixel) - int(centre));
        else out[i] = T(pixel - centre);
    }
}

template <class Pixel, class T>
double load_pixels(const uint8_t* pixels, const Frame& frame, double centre,
                   const Plane<T>& plane) {
    using Bits = typename Lanes<T>::Bits;
    const ptrdiff_t stride = frame.pixel_stride;
    const auto read = stride == sizeof(Pixel)       ? read_row<Pixel, 1, T>
                      : stride == 3 * sizeof(Pixel) ? read_row<Pixel, 3, T>
                                                    : read_row<Pixel, 0, T>;
    // Magnitudes are compared as integers, in which order infinity and NaN come last.
    const Bits magnitude = ~Bits(-VecOf<T>{});
    Bits peaks = {};
    for (int y = 0; y < plane.height; ++y) {
        T* row = plane.values + y * plane.stride;
        read(pixels + y * frame.row_stride, stride, plane.width, centre, row);
        memset(row + plane.width, 0, kPlaneMargin * sizeof(T));
    }
    for (int y = 0; y < plane.height; ++y) {
        for (int x = 0; x < plane.width; x += kLanesOf<T>) {
            peaks = max(peaks, load<Bits>(plane.values + y * plane.stride + x) & magnitude);
        }
    }
    auto peak = peaks[0];
    for (int lane = 1; lane < kLanesOf<T>; ++lane) peak = max(peak, peaks[lane]);
    return load<T>(&peak);
}

template <class T>
double load_plane(const Frame& frame, int channel, int x, int y, double centre,
                  const Plane<T>& plane) {
    const uint8_t* pixels =
        frame.data + y * frame.row_stride + x * frame.pixel_stride + channel * frame.channel_stride;
    switch (frame.type) {
        case PixelType::kUint8: return load_pixels<uint8_t>(pixels, frame, centre, plane);
        case PixelType::kUint16: return load_pixels<uint16_t>(pixels, frame, centre, plane);
        case PixelType::kFloat32: return load_pixels<float>(pixels, frame, centre, plane);
        default: return load_pixels<double>(pixels, frame, centre, plane);
    }
}

template <class T>
FT_INLINE DoubleVec load_doubles(const T* from) {
    if constexpr (sizeof(T) == sizeof(double)) {
        return load<DoubleVec>(from);
    } else {
#if defined(__AVX512F__)  // GCC would convert each half on its own.
        return _mm512_maskz_cvtps_pd(0xff, load<__m256>(from));
#elif defined(__AVX2__)
        return _mm256_cvtps_pd(load<__m128>(from));
#else
        return DoubleVec{from[0], from[1]};
#endif
    }
}

constexpr int pick_earlier(int lane, int shift) { return lane < shift ? kDoubles : lane - shift; }
constexpr int pick_last(int, int) { return kDoubles - 1; }

template <int kShift = 1>
FT_INLINE DoubleVec running_sums(DoubleVec a) {
    if constexpr (kShift == kDoubles) return a;
    else
        return running_sums<2 * kShift>(
            a + DoubleVec(shuffle<pick_halves<pick_earlier, kShift>>(Vec(a), Vec{})));
}

// The sums of w for each channel, then of w^2, over one row of windows at a time. They are kept
// in double, which is exact for whole-numbered pixels.
template <class T, int kChannels>
class WindowSums {
public:
    WindowSums(const Pattern& pattern, const Tile<T>& tile, double* scratch)
        : pattern_(pattern),
          planes_(tile.planes),
          pitch_(planes_->stride + kWidestVector),
          columns_(scratch),
          totals_(scratch + kCount * pitch_) {
        memset(scratch, 0, 2 * kCount * pitch_ * sizeof(double));
        for (int y = 0; y < pattern.height - 1; ++y) slide<false, false>(y);
    }

    // Rows come in order.
    void start_row(int y) {
        const int entering = y + pattern_.height - 1;
        y ? slide<true, true>(entering) : slide<false, true>(entering);
    }

    FT_INLINE double at(int index, int x) const {
        const double* before = totals_ + index * pitch_ + kDoubles - 1 + x;
        return before[pattern_.width] - before[0];
    }

private:
    static constexpr int kCount = kChannels + 1;

    // Adds a row to each column's sum, drops the oldest, and totals the columns from the left.
    template <bool kDrop, bool kTotal>
    void slide(int y) {
        const ptrdiff_t pitch = pitch_, back = pattern_.height * planes_->stride;
        const int width = planes_->width;
        double *columns = columns_, *totals = totals_ + kDoubles;
        const T* rows[kChannels];
        for (int c = 0; c < kChannels; ++c) rows[c] = planes_[c].values + y * planes_->stride;
        DoubleVec carry[kCount] = {};
        for (int x = 0; x < width; x += kDoubles) {
            DoubleVec change[kCount] = {};
            FT_UNROLL
            for (int c = 0; c < kChannels; ++c) {
                const DoubleVec in = load_doubles(rows[c] + x);
                const DoubleVec out = kDrop ? load_doubles(rows[c] + x - back) : DoubleVec{};
                change[c] = in - out;
                change[kChannels] += (in - out) * (in + out);
            }
            FT_UNROLL
            for (int i = 0; i < kCount; ++i) {
                const DoubleVec column = load<DoubleVec>(columns + i * pitch + x) + change[i];
                store(columns + i * pitch + x, column);
                if (!kTotal) continue;
                const DoubleVec sums = running_sums(column);
                store(totals + i * pitch + x, carry[i] + sums);
                carry[i] += DoubleVec(shuffle<pick_halves<pick_last, 0>>(Vec(sums), Vec{}));
            }
        }
    }

    const Pattern& pattern_;
    const Plane<T>* planes_;
    const ptrdiff_t pitch_;
    double *columns_, *totals_;
};

// The same sums under a mask, which FFTs have already made.
template <class T, int kChannels>
class WeightedSums {
public:
    WeightedSums(const Pattern&, const Tile<T>& tile, double*) : tile_(tile) {}
    void start_row(int y) { offset_ = y * tile_.planes->stride; }
    FT_INLINE double at(int index, int x) const { return tile_.weighted_sums[index][offset_ + x]; }

private:
    const Tile<T>& tile_;
    ptrdiff_t offset_ = 0;
};

// Z for a vector of windows. Each window's own mean comes off first, so no offset costs accuracy.
template <class T, class Sums>
void sum_directly(const Pattern& pattern, const Tile<T>& tile, const Sums& sums, int x, int y,
                  T* z) {
    using V = VecOf<T>;
    V total = {};
    const float* factors = pattern.centred;
    for (int c = 0; c < pattern.channels; ++c) {
        T means[kLanesOf<T>];
        const double share = 1 / pattern.weight;
        for (int lane = 0; lane < kLanesOf<T>; ++lane) means[lane] = sums.at(c, x + lane) * share;
        const V mean = load<V>(means);
        const Plane<T>& plane = tile.planes[c];
        for (int row = 0; row < pattern.height; ++row, factors += pattern.width) {
            const T* pixels = plane.values + (y + row) * plane.stride + x;
            V parts[4] = {};  // Independent sums hide the latency of each addition.
            int i = 0;
            for (; i + 4 <= pattern.width; i += 4) {
                FT_UNROLL
                for (int k = 0; k < 4; ++k) {
                    parts[k] += (load<V>(pixels + i + k) - mean) * T(factors[i + k]);
                }
            }
            for (; i < pattern.width; ++i) parts[0] += (load<V>(pixels + i) - mean) * T(factors[i]);
            total += (parts[0] + parts[1]) + (parts[2] + parts[3]);
        }
    }
    store(z + x, total);
}

// Writes each window's variance, or 0 if it is flat, and returns whether any window is unsure.
template <int kChannels, class T, class Sums>
bool find_variances(const Pattern& pattern, const Tile<T>& tile, const Sums& sums, int count,
                    double* __restrict variances) {
    const double share = 1 / pattern.weight, flat = tile.flat_variance;
    const double sure = tile.unsure_variance;
    int64_t unsure = 0;
    for (int x = 0; x < count; ++x) {
        double squares = 0;
        FT_UNROLL
        for (int c = 0; c < kChannels; ++c) squares += sums.at(c, x) * sums.at(c, x);
        const double variance = sums.at(kChannels, x) - squares * share;
        variances[x] = variance > flat ? variance : 0;
        unsure |= ((variance > flat) & (variance < sure)) ? 1 : 0;
    }
    return unsure;
}

template <int kChannels, Measure kMeasure, class T, class Sums>
void score_row(const Pattern& pattern, const Tile<T>& tile, const ScoreMap& map, const Sums& sums,
               const double* __restrict variances, const T* __restrict z, int count,
               float* __restrict out) {
    const double n = pattern.weight, share = 1 / n, a = map.image_unit, b = map.pattern_unit;
    const double pattern_variance = pattern.variance;
    const float flat_score = map.flat_score, scale = float(1 / ::sqrt(pattern_variance));
    for (int x = 0; x < count; ++x) {
        double gap = 0, cross = 0, window_level = 0, pattern_level = 0;
        FT_UNROLL
        for (int c = 0; c < kChannels; ++c) {
            const double w = sums.at(c, x) * share + tile.centre[c], t = pattern.mean[c];
            gap += (a * w - b * t) * (a * w - b * t);
            cross += w * t, window_level += w * w, pattern_level += t * t;
        }
        const float variance = float(variances[x]);
        float score;
        if constexpr (kMeasure == Measure::kZncc) {
            // ZNCC = Z / sqrt(var w * var t)
            score = clamp(float(z[x]) * scale / sqrtf(variance), -1.0f, 1.0f);
        } else if constexpr (kMeasure == Measure::kNccLessOne) {
            // NCC = sum w t / sqrt(sum w^2 * sum t^2)
            const double norms =
                (variances[x] + n * window_level) * (pattern_variance + n * pattern_level);
            score = min(float((z[x] + n * cross) / ::sqrt(norms) - 1), 0.0f);
        } else {
            // SSD = var w + var t - 2 Z + n (mean w - mean t)^2, here for one pixel and channel.
            const double spread =
                a * a * variances[x] + b * b * pattern_variance - 2 * a * b * z[x];
            score = min(float((spread * share + gap) * (-1.0 / kChannels)), 0.0f);
        }
        out[x] = variance > 0 ? score : flat_score;
    }
}

template <class T, int kChannels, class Sums>
bool score_tile(const Pattern& pattern, const Tile<T>& tile, const ScoreMap& map, double* scratch) {
    const ptrdiff_t stride = tile.planes->stride, pitch = stride + kWidestVector;
    double* variances = scratch;
    T* mended = reinterpret_cast<T*>(scratch + pitch);
    Sums sums(pattern, tile, scratch + 2 * pitch);
    const auto finish =
        map.measure == Measure::kZncc  ? score_row<kChannels, Measure::kZncc, T, Sums>
        : map.measure == Measure::kSsd ? score_row<kChannels, Measure::kSsd, T, Sums>
                                       : score_row<kChannels, Measure::kNccLessOne, T, Sums>;
    ptrdiff_t budget = tile.direct_budget;
    for (int y = 0; y < map.height; ++y) {
        sums.start_row(y);
        const bool any_unsure =
            find_variances<kChannels>(pattern, tile, sums, map.width, variances);
        const T* z = tile.z ? tile.z + y * stride : nullptr;
        for (int x = 0; (any_unsure || !z) && x < map.width; x += kLanesOf<T>) {
            bool unsure = false;
            for (int i = x; any_unsure && i < min(x + kLanesOf<T>, map.width); ++i) {
                unsure |= variances[i] > 0 && variances[i] < tile.unsure_variance;
            }
            if (unsure && --budget < 0) return false;
            if (unsure || !z) sum_directly(pattern, tile, sums, x, y, mended);
            else store(mended + x, load<VecOf<T>>(z + x));
        }
        if (any_unsure || !z) z = mended;
        finish(pattern, tile, map, sums, variances, z, map.width, map.scores + y * map.stride);
    }
    return true;
}

template <class T>
bool score(const Pattern& pattern, const Tile<T>& tile, const ScoreMap& map, double* scratch) {
    const bool gray = pattern.channels == 1;
    if constexpr (sizeof(T) == sizeof(double)) {
        if (!pattern.centred) {
            return gray ? score_tile<T, 1, WeightedSums<T, 1>>(pattern, tile, map, scratch)
                        : score_tile<T, 3, WeightedSums<T, 3>>(pattern, tile, map, scratch);
        }
    }
    return gray ? score_tile<T, 1, WindowSums<T, 1>>(pattern, tile, map, scratch)
                : score_tile<T, 3, WindowSums<T, 3>>(pattern, tile, map, scratch);
}

}  // namespace

extern const SimilarityKernels FT_FOR_TARGET(similarity_kernels) = {
    {load_plane<float>, forward<float>, inverse<float>, score<float>},
    {load_plane<double>, forward<double>, inverse<double>, score<double>},
};

}  // namespace fasttrack
