// The resampler behind every crop. It reads only the pixels that it samples, in any frame format,
// and gives rows of packed pixels: blue in the lowest byte, then green, red and a byte of junk.
#pragma once

#include "common/frame.h"
#include "common/simd.h"

namespace fasttrack {
namespace {

constexpr int kOutside = -1;     // In place of a row or column: take the fill colour.
constexpr int kWeightOne = 256;  // Weights have eight bits, so that products fit 16-bit lanes.

constexpr int round_up(int count, int multiple) {
    return (count + multiple - 1) / multiple * multiple;
}

class PixelReader {
public:
    explicit PixelReader(const Frame& frame, uint32_t fill = 0) : frame_(frame), fill_(fill) {}

    bool valid() const { return valid_; }

    const uint8_t* row(int y) const { return frame_.data + y * frame_.row_stride; }

    // Whether row y holds adjacent B, G, R bytes, and five bytes after its last pixel can be read.
    bool is_plain(int y) const {
        const int last_in_memory = frame_.row_stride > 0 ? frame_.height - 1 : 0;
        return frame_.type == PixelType::kUint8 && frame_.channel_stride == 1 &&
               frame_.pixel_stride >= 3 && llabs(frame_.row_stride) >= 5 && y != last_in_memory;
    }

    // out[i] = the pixel at offsets[i] bytes into row y. `count` is a multiple of four.
    void gather(int y, const ptrdiff_t* offsets, int count, uint32_t* out) {
        if (y == kOutside) {
            for (int i = 0; i < count; ++i) out[i] = fill_;
        } else if (is_plain(y)) {
            gather_words<uint32_t>(y, offsets, count, out);
        } else {
            convert(
                row(y), count, [offsets](int i) { return offsets[i]; }, out);
        }
    }

    // The same for the raw bytes of a plain row. Scalar loads and stores are as quick on every
    // instruction set, while the gather instructions are slow on many processors.
    template <class Word>
    void gather_words(int y, const ptrdiff_t* __restrict offsets, int count,
                      uint32_t* __restrict out) const {
        const uint8_t* pixels = row(y);
        for (int i = 0; i < count; i += 4) {
            FT_UNROLL
            for (int k = i; k < i + 4; ++k) {
                Word word = load<Word>(pixels + offsets[k]);
                asm("" : "+r"(word));  // Stops the compiler from vectorising.
                store(out + k * sizeof(Word) / sizeof(uint32_t), word);
            }
        }
    }

    // out[i] = pixel (x + i, y).
    void read(int y, int x, int count, uint32_t* out) {
        const ptrdiff_t stride = frame_.pixel_stride;
        convert(
            row(y) + x * stride, count, [stride](int i) { return i * stride; }, out);
    }

    // Inlined, because GCC drops a call to a function that does nothing but prefetch.
    FT_INLINE void prefetch(int y, ptrdiff_t first, ptrdiff_t last, ptrdiff_t step) const {
        if (y == kOutside) return;
        for (ptrdiff_t at = first; at < last; at += step) __builtin_prefetch(row(y) + at);
        __builtin_prefetch(row(y) + last);
    }

private:
    template <class Offset>
    void convert(const uint8_t* pixels, int count, Offset offset, uint32_t* out) {
        switch (frame_.type) {
            case PixelType::kUint8: return convert<uint8_t>(pixels, count, offset, out);
            case PixelType::kUint16: return convert<uint16_t>(pixels, count, offset, out);
            case PixelType::kFloat32: return convert<float>(pixels, count, offset, out);
            case PixelType::kFloat64: return convert<double>(pixels, count, offset, out);
        }
    }

    template <class T, class Offset>
    void convert(const uint8_t* pixels, int count, Offset offset, uint32_t* __restrict out) {
        const ptrdiff_t channel = frame_.channel_stride;
        bool valid = true;
        for (int i = 0; i < count; ++i) {
            const uint8_t* pixel = pixels + offset(i);
            out[i] = to_byte(load<T>(pixel), valid) |
                     to_byte(load<T>(pixel + channel), valid) << 8 |
                     to_byte(load<T>(pixel + 2 * channel), valid) << 16;
        }
        valid_ &= valid;
    }

    static uint32_t to_byte(uint8_t value, bool&) { return value; }
    static uint32_t to_byte(uint16_t value, bool&) { return (value + 128u) / 257u; }

    template <class Float>
    static uint32_t to_byte(Float value, bool& valid) {
        // Rounding in a user's resize can overshoot 0..1 a little; such a value still has a byte.
        const Float level = value * 255 + Float(0.5);
        const bool in_range = level >= 0 && level < 256;
        valid &= in_range;
        return in_range ? uint32_t(int(level)) : 0;
    }

    const Frame frame_;
    const uint32_t fill_;
    bool valid_ = true;
};

// Where the samples along one axis come from.
struct Axis {
    double start, step;  // Sample i is centred on start + (i + 0.5) * step.
    int size;            // Of the frame.
    bool nearest;        // Take the nearest pixel instead of blending two.
    bool has_fill;

    struct Tap {
        int first, second, weight;  // The weight is the second's, out of kWeightOne.
    };

    Tap tap(int i) const {
        // Two pixels of margin keep the fixed-point position positive.
        const double centre = clamp(start + (i + 0.5) * step + 1.5, 0.0, size + 3.0);
        const int position = int(centre * kWeightOne + (nearest ? kWeightOne / 2 : 0.5));
        const int first = position / kWeightOne - 2, weight = nearest ? 0 : position % kWeightOne;
        return {inside(first), inside(first + (weight != 0)), weight};
    }

    int inside(int index) const {
        const int clamped = clamp(index, 0, size - 1);
        return has_fill && clamped != index ? kOutside : clamped;
    }
};

// a + (b - a) * weight / kWeightOne in each byte, rounded.
FT_INLINE PixelVec blend(PixelVec a, PixelVec b, ShortVec weight) {
    const ShortVec first = ShortVec(a), second = ShortVec(b), rest = kWeightOne - weight;
    const ShortVec even = (first & 0xff) * rest + (second & 0xff) * weight + 128;
    const ShortVec odd = (first >> 8) * rest + (second >> 8) * weight + 128;
    return PixelVec(even >> 8 | (odd & 0xff00));
}

// Separable resampling, one output row at a time. Each source row is resampled along x once.
class Resampler {
public:
    static constexpr size_t scratch_size(int width) {
        return size_t(round_up(width, 16)) * (2 * sizeof(ptrdiff_t) + 7 * sizeof(uint32_t));
    }

    // With `phases` above 1, columns come sorted by their index modulo `phases`, so that sums
    // over adjacent columns become sums of whole vectors. `scratch` is aligned to 8 bytes.
    Resampler(const Frame& frame, const Axis& x, const Axis& y, int width, int phases,
              uint32_t fill, void* scratch)
        : reader_(frame, fill), y_(y), fill_(fill), padded_(round_up(width, 16)) {
        offsets_ = static_cast<ptrdiff_t*>(scratch);
        weights_ = reinterpret_cast<uint32_t*>(offsets_ + 2 * padded_);
        outside_ = weights_ + padded_;
        rows_[0] = outside_ + 2 * padded_;
        rows_[1] = rows_[0] + padded_;
        taps_ = rows_[1] + padded_;  // Room for two rows.
        for (int phase = 0, at = 0; phase < phases; ++phase) {
            for (int i = phase; i < width; i += phases) set_column(at++, x.tap(i), frame);
        }
        for (int at = width; at < padded_; ++at) set_column(at, x.tap(width - 1), frame);
        has_pairs_ = any_weight_ && !any_outside_ && frame.pixel_stride == 3;
        const ptrdiff_t left = max(x.tap(0).first, 0) * frame.pixel_stride;
        const int last = x.tap(width - 1).second;
        const ptrdiff_t right = (last == kOutside ? frame.width - 1 : last) * frame.pixel_stride;
        span_first_ = min(left, right);
        span_last_ = max(left, right);
        prefetch_step_ = max<ptrdiff_t>(64, (span_last_ - span_first_) / width);
    }

    bool valid() const { return reader_.valid(); }

    // Asks for the source of output row i. Frames come from main memory, row by distant row.
    void prefetch(int i) {
        const Axis::Tap tap = y_.tap(i);
        if (tap.first > prefetched_) {
            reader_.prefetch(tap.first, span_first_, span_last_, prefetch_step_);
        }
        if (tap.second > max(prefetched_, tap.first)) {
            reader_.prefetch(tap.second, span_first_, span_last_, prefetch_step_);
        }
        prefetched_ = tap.second;
    }

    // Writes output row i, rounded up to a multiple of 16 pixels.
    void sample_row(int i, uint32_t* out) {
        const Axis::Tap tap = y_.tap(i);
        if (y_.nearest) return resample_along_x(tap.first, out);
        const uint32_t* first = source_row(tap.first, tap.second);
        const uint32_t* second = source_row(tap.second, tap.first);
        const ShortVec weight = uint16_t(tap.weight) + ShortVec{};
        for (int at = 0; at < padded_; at += kLanes) {
            store(out + at, blend(load<PixelVec>(first + at), load<PixelVec>(second + at), weight));
        }
    }

private:
    void set_column(int at, Axis::Tap tap, const Frame& frame) {
        offsets_[at] = max(tap.first, 0) * frame.pixel_stride;
        offsets_[padded_ + at] = max(tap.second, 0) * frame.pixel_stride;
        outside_[at] = tap.first == kOutside ? ~0u : 0;
        outside_[padded_ + at] = tap.second == kOutside ? ~0u : 0;
        weights_[at] = tap.first == tap.second ? 0 : tap.weight * 0x10001u;
        any_outside_ |= tap.first == kOutside || tap.second == kOutside;
        any_weight_ |= tap.weight != 0;
    }

    // Row y resampled along x, from a cache of two that does not evict row `keep`.
    const uint32_t* source_row(int y, int keep) {
        if (cached_[0] == y) return rows_[0];
        if (cached_[1] == y) return rows_[1];
        const int slot = cached_[0] == keep;
        resample_along_x(y, rows_[slot]);
        cached_[slot] = y;
        return rows_[slot];
    }

    // Where pixels are three bytes apart, one load of eight fetches both taps.
    void blend_pairs(int y, uint32_t* out) {
        reader_.gather_words<uint64_t>(y, offsets_, padded_, taps_);
        for (int at = 0; at < padded_; at += kLanes) {
            const Vec a = load(taps_ + 2 * at), b = load(taps_ + 2 * at + kLanes);
            const PixelVec low = PixelVec(shuffle<pick_alternate, 0>(a, b));
            const PixelVec high = PixelVec(shuffle<pick_alternate, 1>(a, b));
            store(out + at, blend(low, low >> 24 | high << 8, load<ShortVec>(weights_ + at)));
        }
    }

    void resample_along_x(int y, uint32_t* out) {
        if (has_pairs_ && y != kOutside && reader_.is_plain(y)) return blend_pairs(y, out);
        gather(y, 0, out);
        if (!any_weight_) return;
        gather(y, padded_, taps_);
        for (int at = 0; at < padded_; at += kLanes) {
            store(out + at, blend(load<PixelVec>(out + at), load<PixelVec>(taps_ + at),
                                  load<ShortVec>(weights_ + at)));
        }
    }

    void gather(int y, int taps, uint32_t* out) {
        reader_.gather(y, offsets_ + taps, padded_, out);
        if (!any_outside_) return;
        for (int at = 0; at < padded_; at += kLanes) {
            const PixelVec outside = load<PixelVec>(outside_ + taps + at);
            store(out + at, (load<PixelVec>(out + at) & ~outside) | (fill_ & outside));
        }
    }

    PixelReader reader_;
    const Axis y_;
    const uint32_t fill_;
    const int padded_;
    ptrdiff_t* offsets_;  // The first tap of every column, then the second.
    uint32_t *weights_, *outside_, *rows_[2], *taps_;
    ptrdiff_t span_first_, span_last_, prefetch_step_;
    int cached_[2] = {kOutside - 1, kOutside - 1}, prefetched_ = kOutside;
    bool any_outside_ = false, any_weight_ = false, has_pairs_;
};

}  // namespace
}  // namespace fasttrack
