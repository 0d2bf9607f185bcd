#include "similarity/scorer.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <new>
#include <optional>
#include <stdexcept>
#include <string>
#include <type_traits>

namespace fasttrack {
namespace {

// A float FFT's error stays below 1.5e-6 of the size of its results. A ZNCC error of 1e-4 thus
// needs a window variance under this share of their mean square over the template's variance.
constexpr double kUnsureShare = 2.5e-4;
// Rounding float pixels to a float plane matters below this share of the peak's square.
constexpr double kRoundedShare = 1e-5;
// Sums in double leave at most this share of the squares that went into them.
constexpr double kFlatShare = 1e-14;
// A template whose variance is under this share of its squares shows only its mean's rounding.
constexpr double kFlatPatternShare = 1e-24;
// Fourth powers of larger values, which a tile's mean square holds, would overflow a float.
constexpr double kLargestPixel = 1e7;
// Costs in units of one FFT pass over a pixel, of which a transform makes log2(area).
constexpr double kPassesBesideFft = 5;
// A direct sum costs this much for each vector of windows, and for each template value in it.
constexpr double kDirectPasses = 700, kDirectPassesEach = 5;
// A transform of more pixels than this leaves a 1 MB second-level cache, and slows by the factor.
constexpr double kCachedArea = 1 << 16, kUncachedFactor = 1.25;
// Direct sums need no overlap to speak of, so their tiles just stay in the cache.
constexpr int kDirectTileSide = 256;
// A thread keeps its scratch memory between calls up to this size, to save the page faults.
constexpr size_t kKeptBytes = size_t(64) << 20;

int round_up(int count, int multiple) { return (count + multiple - 1) / multiple * multiple; }
int tiles_along(int windows, int tile, int pattern) {
    return (windows + tile - pattern) / (tile - pattern + 1);
}

template <class T>
const TileKernels<T>& kernels() {
    if constexpr (std::is_same_v<T, float>) return similarity_kernels().floats;
    else return similarity_kernels().doubles;
}

struct Side {
    int length;
    double passes;
};

const std::vector<Side>& fft_sides() {
    static const std::vector<Side> sides = [] {
        std::vector<Side> found;
        for (int length = kWidestVector; length <= 1 << 16; length += kWidestVector) {
            int rest = length;
            for (int prime : {2, 3, 5}) {
                while (rest % prime == 0) rest /= prime;
            }
            if (rest == 1) found.push_back({length, std::log2(length)});
        }
        return found;
    }();
    return sides;
}

// Calls `visit` with each side worth trying along one axis, and the tiles that it needs.
template <class Visit>
void for_each_side(int pattern, int windows, Visit visit) {
    for (const Side& side : fft_sides()) {
        if (side.length < pattern) continue;
        const int count = tiles_along(windows, side.length, pattern);
        visit(side, count);
        if (count == 1 || side.length >= std::max(6 * pattern, 128)) return;
    }
}

// The cheapest way to score a map. Two tiles share each transform, as its two parts.
TileSize choose_tiles(const Pattern& pattern, const ScoreMap& map) {
    TileSize best{};
    double least = INFINITY;
    const int channels = pattern.channels;
    for_each_side(pattern.width, map.width, [&](Side width, int across) {
        for_each_side(pattern.height, map.height, [&](Side height, int down) {
            const double area = double(width.length) * height.length;
            const double transforms = (across * down + 1) / 2 * (channels + 1.0) + 0.7 * channels;
            const double cost = transforms * area *
                                (width.passes + height.passes + kPassesBesideFft) *
                                (area > kCachedArea ? kUncachedFactor : 1);
            if (cost < least) least = cost, best = {width.length, height.length, false};
        });
    });
    const double direct = std::ceil(double(map.width) / kWidestVector) * map.height * channels *
                          (kDirectPasses + kDirectPassesEach * pattern.width * pattern.height);
    if (!pattern.centred || direct > least) return best;
    const auto side = [](int windows, int pattern) {
        return round_up(std::min(windows, kDirectTileSide) + pattern - 1, kWidestVector);
    };
    return {side(map.width, pattern.width), side(map.height, pattern.height), true};
}

template <class T>
const T* roots_of_unity(int count) {
    constexpr double kTurn = 6.28318530717958647692;
    thread_local std::map<int, std::vector<T>> known;
    std::vector<T>& roots = known[count];
    for (int k = int(roots.size()) / 2; k < count; ++k) {
        roots.push_back(T(std::cos(kTurn * k / count)));
        roots.push_back(T(-std::sin(kTurn * k / count)));
    }
    return roots.data();
}

template <class T>
Transform<T> make_transform(TileSize size, T* strip) {
    return {size.width, size.height, roots_of_unity<T>(size.width), roots_of_unity<T>(size.height),
            strip};
}

void check_peak(double peak, const char* what) {
    if (peak <= kLargestPixel) return;
    throw std::invalid_argument(std::string("the ") + what +
                                " has float pixels that are NaN, infinite or beyond 1e7");
}

// Reads a plane, less a value that is typical of it: the mean of its middle row, made whole.
template <class T>
double load_centred(const Frame& image, int channel, int x, int y, const Plane<T>& plane,
                    double& centre) {
    const int count = plane.width;
    kernels<T>().load(image, channel, x, y + plane.height / 2, 0, {plane.values, count, 1, 0});
    double total = 0;
    int samples = 0;
    for (int i = 0; i < count; i += 4) total += plane.values[i], ++samples;
    const bool whole = image.type == PixelType::kUint8 || image.type == PixelType::kUint16;
    centre = whole ? std::floor(total / samples) : total / samples;
    check_peak(std::abs(centre), "image");
    const double peak = kernels<T>().load(image, channel, x, y, centre, plane);
    check_peak(peak, "image");
    return peak;
}

// Scores pairs of tiles in one precision.
template <class T>
class TilePair {
public:
    TilePair(const WindowScorer& scorer, const Frame& image, const ScoreMap& map, TileSize size)
        : pattern_(scorer.pattern()),
          image_(image),
          map_(map),
          size_(size),
          across_(tiles_along(map.width, size.width, pattern_.width)),
          stride_(size.width + kPlaneMargin),
          plane_size_(stride_ * size.height),
          spectrum_size_(size_t(2) * size.width * size.height),
          spectra_(size.direct ? nullptr : scorer.spectra<T>(size)) {
        const size_t planes = 2 * (pattern_.channels + 1) * (pattern_.centred ? 1 : 2);
        const size_t values = planes * plane_size_ + 2 * spectrum_size_ + strip_size();
        const size_t bytes = values * sizeof(T) + score_scratch_size(stride_) * sizeof(double);
        if (memory().bytes() < bytes) memory() = AlignedBuffer(bytes);
        spectrum_ = memory().template as<T>();
        planes_ = spectrum_ + 2 * spectrum_size_ + strip_size();
        scratch_ = reinterpret_cast<double*>(spectrum_ + values);
        if (!size.direct) transform_ = make_transform(size, spectrum_ + 2 * spectrum_size_);
    }

    ~TilePair() {
        if (memory().bytes() > kKeptBytes) memory() = AlignedBuffer();
    }

    // Scores `count` tiles, one or two, from number `first`. False if T is too coarse for them.
    bool score(int first, int count) {
        next_plane_ = planes_;
        for (Part& part : parts_) part = {};
        for (int i = 0; i < count; ++i) read(parts_[i], first + i);
        const double peak = std::max(parts_[0].peak, parts_[1].peak);
        const double z_square = size_.direct ? 0 : correlate();
        if (!pattern_.centred) sum_under_mask();
        for (int i = 0; i < count; ++i) {
            set_limits(parts_[i].tile, peak * peak, z_square);
            if (!kernels<T>().score(pattern_, parts_[i].tile, parts_[i].map, scratch_))
                return false;
        }
        return true;
    }

private:
    struct Part {
        Tile<T> tile;
        ScoreMap map;
        double peak;
    };

    static AlignedBuffer& memory() {
        thread_local AlignedBuffer buffer;
        return buffer;
    }

    size_t strip_size() const { return size_t(2) * kWidestVector * size_.height; }

    Plane<T> new_plane(int width, int height) {
        next_plane_ += plane_size_;
        return {next_plane_ - plane_size_, width, height, stride_};
    }

    const T* kernel(int index) const {
        return spectra_->values.template as<T>() + index * spectrum_size_;
    }

    void read(Part& part, int number) {
        const int columns = size_.width - pattern_.width + 1;
        const int rows = size_.height - pattern_.height + 1;
        const int x = number % across_ * columns, y = number / across_ * rows;
        part.map = map_;
        part.map.scores += y * map_.stride + x;
        part.map.width = std::min(columns, map_.width - x);
        part.map.height = std::min(rows, map_.height - y);
        for (int c = 0; c < pattern_.channels; ++c) {
            Plane<T>& plane = part.tile.planes[c];
            plane = new_plane(part.map.width + pattern_.width - 1,
                              part.map.height + pattern_.height - 1);
            part.peak =
                std::max(part.peak, load_centred(image_, c, x, y, plane, part.tile.centre[c]));
        }
    }

    // Turns `spectrum_` into a new map for each part, and returns its mean square.
    double invert(const T*& first, const T*& second) {
        const Plane<T> re = new_plane(parts_[0].map.width, parts_[0].map.height);
        const Plane<T> im = new_plane(parts_[1].map.width, parts_[1].map.height);
        first = re.values, second = im.values;
        return kernels<T>().inverse(transform_, spectrum_, re, im);
    }

    double correlate() {
        Tile<T>&a = parts_[0].tile, &b = parts_[1].tile;
        for (int c = 0; c < pattern_.channels; ++c) {
            kernels<T>().forward(transform_, a.planes[c], b.planes[c],
                                 spectrum_ + (c ? spectrum_size_ : 0), kernel(c), spectrum_, c > 0);
        }
        return invert(a.z, b.z);
    }

    void sum_under_mask() {
        Tile<T>&a = parts_[0].tile, &b = parts_[1].tile;
        const int channels = pattern_.channels;
        for (int i = 0; i <= channels; ++i) {
            if (i == channels) square_in_place(a), square_in_place(b);
            kernels<T>().forward(transform_, a.planes[i % channels], b.planes[i % channels],
                                 spectrum_, kernel(channels), spectrum_, false);
            invert(a.weighted_sums[i], b.weighted_sums[i]);
        }
    }

    // Leaves the sum of the channels' squares in the first plane.
    void square_in_place(Tile<T>& tile) const {
        for (ptrdiff_t y = 0; y < tile.planes->height; ++y) {
            T* total = tile.planes[0].values + y * stride_;
            for (int x = 0; x < tile.planes->width; ++x) total[x] *= total[x];
            for (int c = 1; c < pattern_.channels; ++c) {
                const T* row = tile.planes[c].values + y * stride_;
                for (int x = 0; x < tile.planes->width; ++x) total[x] += row[x] * row[x];
            }
        }
    }

    void set_limits(Tile<T>& tile, double peak_square, double z_square) const {
        const bool whole = image_.type == PixelType::kUint8 || image_.type == PixelType::kUint16;
        const double summed =
            pattern_.centred ? double(pattern_.height) * tile.planes->width : pattern_.weight;
        tile.flat_variance = kFlatShare * peak_square * summed * pattern_.channels;
        // Whole numbers sum exactly, and unless they are all equal their variance is 1/2 or more.
        if (whole && pattern_.centred) tile.flat_variance = 0.25;
        if (std::is_same_v<T, double>) return;
        tile.unsure_variance = size_.direct
                                   ? (whole ? 0 : kRoundedShare * peak_square)
                                   : kUnsureShare * (z_square / pattern_.variance + peak_square);
        // Mending stops where it would cost more than starting again in double.
        const double pixels = double(pattern_.width) * pattern_.height;
        tile.direct_budget = whole ? ptrdiff_t(2 * spectrum_size_ / pixels) : 0;
    }

    const Pattern& pattern_;
    const Frame& image_;
    const ScoreMap& map_;
    const TileSize size_;
    const int across_;
    const ptrdiff_t stride_;
    const size_t plane_size_, spectrum_size_;
    const std::shared_ptr<const Spectra<T>> spectra_;
    Transform<T> transform_{};
    T *spectrum_, *planes_, *next_plane_;
    double* scratch_;
    Part parts_[2];
};

}  // namespace

AlignedBuffer::AlignedBuffer(size_t bytes)
    : memory_(bytes ? operator new((bytes + 63) / 64 * 64, std::align_val_t(64)) : nullptr,
              [](void* memory) { operator delete(memory, std::align_val_t(64)); }),
      bytes_(bytes) {}

WindowScorer::WindowScorer(const Frame& frame, int channels, const float* weights)
    : pattern_{frame.width, frame.height, channels, 0, 0, {}, nullptr},
      stride_(frame.width + kPlaneMargin),
      planes_((channels + (weights != nullptr)) * stride_ * frame.height) {
    const int width = frame.width, height = frame.height;
    const auto sum_over = [&](int index, auto term) {
        double total = 0;
        for (ptrdiff_t y = 0; y < height; ++y) {
            double* row = planes_.data() + (index * height + y) * stride_;
            double part = 0;  // The processor overlaps these short sums.
            for (int x = 0; x < width; ++x)
                part += term(row[x], weights ? weights[y * width + x] : 1);
            total += part;
        }
        return total;
    };
    pattern_.weight = double(width) * height;
    if (weights)
        pattern_.weight = sum_over(channels, [](double& out, double m) { return out = m; });
    else centred_.resize(size_t(channels) * width * height);
    double level = 0;
    for (int c = 0; c < channels; ++c) {
        const Plane<double> plane{planes_.data() + c * height * stride_, width, height, stride_};
        check_peak(kernels<double>().load(frame, c, 0, 0, 0, plane), "template");
        const double mean = sum_over(c, [](double t, double m) { return m * t; }) / pattern_.weight;
        pattern_.mean[c] = mean;
        level += mean * mean * pattern_.weight;
        pattern_.variance += sum_over(c, [mean](double& t, double m) {
            const double centred = t - mean;
            t = m * centred;
            return t * centred;
        });
    }
    if (!(pattern_.variance > kFlatPatternShare * level)) pattern_.variance = 0;
    if (weights) return;
    for (ptrdiff_t row = 0; row < channels * height; ++row) {
        std::copy_n(planes_.data() + row * stride_, width, centred_.data() + row * width);
    }
    pattern_.centred = centred_.data();
}

template <class T>
std::shared_ptr<const Spectra<T>> WindowScorer::spectra(TileSize size) const {
    const std::lock_guard lock(mutex_);
    auto& latest = std::get<std::shared_ptr<const Spectra<T>>>(latest_);
    if (latest && latest->size.width == size.width && latest->size.height == size.height &&
        latest->target == current_target()) {
        return latest;
    }
    const size_t area = size_t(size.width) * size.height, plane_size = stride_ * pattern_.height;
    const size_t count = planes_.size() / plane_size;
    AlignedBuffer values(count * 2 * area * sizeof(T));
    const AlignedBuffer strip(2 * kWidestVector * size.height * sizeof(T));
    std::vector<T> scaled(plane_size);
    const double scale = 1.0 / area;
    for (size_t i = 0; i < count; ++i) {
        for (size_t at = 0; at < plane_size; ++at)
            scaled[at] = T(planes_[i * plane_size + at] * scale);
        kernels<T>().forward(make_transform(size, strip.as<T>()),
                             {scaled.data(), pattern_.width, pattern_.height, stride_}, {},
                             values.as<T>() + i * 2 * area, nullptr, nullptr, false);
    }
    latest.reset(new Spectra<T>{size, current_target(), std::move(values)});
    return latest;
}

void WindowScorer::score(const Frame& image, const ScoreMap& map) const {
    const TileSize size = choose_tiles(pattern_, map);
    const int tiles = tiles_along(map.width, size.width, pattern_.width) *
                      tiles_along(map.height, size.height, pattern_.height);
    // Under a mask, variances come from FFTs too, and their cancellation needs double throughout.
    std::optional<TilePair<float>> floats;
    std::optional<TilePair<double>> doubles;
    if (pattern_.centred) floats.emplace(*this, image, map, size);
    for (int first = 0; first < tiles; first += 2) {
        const int count = std::min(2, tiles - first);
        if (floats && floats->score(first, count)) continue;
        if (!doubles) doubles.emplace(*this, image, map, size);
        doubles->score(first, count);
    }
}

}  // namespace fasttrack
