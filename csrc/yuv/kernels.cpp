// Parts and thumbnails of a 4:2:0 picture. The loops are plain, so that the compiler vectorises.
#include "common/simd.h"
#include "yuv/yuv.h"

namespace fasttrack {
namespace {

constexpr int kChunk = 256;
constexpr int kCacheLine = 64;

FT_INLINE int16_t scaled(int16_t value, int16_t gain) {
    return int16_t(int16_t(value * 8) * gain >> 16);
}

FT_INLINE uint8_t to_byte(int16_t value) { return uint8_t(clamp<int16_t>(value, 0, 255)); }

// What the chroma adds to each channel, for a run of pixels.
struct Chroma {
    int16_t blue[kChunk], green[kChunk], red[kChunk];

    // Each value of `u` and `v` serves kRepeat pixels.
    template <int kRepeat>
    FT_INLINE void read(const uint8_t* __restrict u, const uint8_t* __restrict v, int count,
                        YuvMatrix matrix) {
        for (ptrdiff_t i = 0; i < count; ++i) {
            const int16_t cb = u[i] - 128, cr = v[i] - 128;
            FT_UNROLL
            for (int k = 0; k < kRepeat; ++k) {
                blue[kRepeat * i + k] = scaled(cb, matrix.u_blue);
                green[kRepeat * i + k] = scaled(cb, matrix.u_green) + scaled(cr, matrix.v_green);
                red[kRepeat * i + k] = scaled(cr, matrix.v_red);
            }
        }
    }

    FT_INLINE void add(const uint8_t* __restrict y, int count, YuvMatrix matrix,
                       uint8_t* __restrict bgr) const {
        for (ptrdiff_t i = 0; i < count; ++i) {
            const int16_t luma = scaled(y[i] - matrix.black, matrix.luma);
            bgr[3 * i] = to_byte(luma + blue[i]);
            bgr[3 * i + 1] = to_byte(luma + green[i]);
            bgr[3 * i + 2] = to_byte(luma + red[i]);
        }
    }
};

void to_bgr(const Yuv& picture, int x1, int y1, int x2, int y2, uint8_t* bgr) {
    Chroma chroma;
    for (int y = y1; y < y2; y += 2) {
        for (int x = x1; x < x2; x += kChunk) {
            const int count = min(kChunk, x2 - x);
            chroma.read<2>(picture.u + y / 2 * picture.u_stride + x / 2,
                           picture.v + y / 2 * picture.v_stride + x / 2, count / 2, picture.matrix);
            for (int row = y; row < y + 2; ++row) {
                chroma.add(picture.y + row * picture.y_stride + x, count, picture.matrix,
                           bgr + 3 * (size_t(row) * picture.width + x));
            }
        }
    }
}

FT_INLINE void prefetch_row(const uint8_t* row, int width) {
    for (int x = 0; x < width; x += kCacheLine) __builtin_prefetch(row + x);
}

// Each output is from two neighbouring sums, which are loaded as one word.
FT_INLINE void gray_row(const uint16_t* sums, ptrdiff_t stride, int columns, float gain,
                        float offset, float* out) {
    ptrdiff_t x = 0;
    for (; x + kLanes <= columns; x += kLanes) {
        IntVec pairs = {};
        FT_UNROLL
        for (int i = 0; i < kLanes; ++i) pairs[i] = load<int32_t>(sums + (x + i) * stride);
        store(out + x, to_float((pairs & 0xffff) + (pairs >> 16)) * gain + offset);
    }
    for (; x < columns; ++x) out[x] = (sums[x * stride] + sums[x * stride + 1]) * gain + offset;
}

void gray(const Yuv& picture, int stride, int columns, int rows, uint16_t* __restrict sums,
          float* out) {
    const int width = picture.width, first = (stride - 1) / 2;
    const float gain = picture.matrix.luma / 8192.0f, offset = -picture.matrix.black * gain;
    const auto row = [&](int y, int below) {
        return picture.y + min(y * stride + first + below, picture.height - 1) * picture.y_stride;
    };
    for (int y = 0; y < rows; ++y) {
        prefetch_row(row(y + 1, 0), width);
        prefetch_row(row(y + 1, 1), width);
        const uint8_t *__restrict top = row(y, 0), *__restrict low = row(y, 1);
        for (int x = 0; x < width; ++x) sums[x] = top[x] + low[x];
        sums[width] = sums[width - 1];
        gray_row(sums + min(first, width - 1), stride, columns, gain / 4, offset,
                 out + size_t(y) * columns);
    }
}

void sample(const Yuv& picture, int columns, int rows, uint8_t* bgr) {
    int xs[kMaxSamples];
    uint8_t y[kMaxSamples], u[kMaxSamples], v[kMaxSamples];
    Chroma chroma;
    for (int i = 0; i < columns; ++i) xs[i] = (2 * i + 1) * picture.width / (2 * columns);
    for (int row = 0; row < rows; ++row) {
        const int source = (2 * row + 1) * picture.height / (2 * rows);
        const uint8_t* y_row = picture.y + source * picture.y_stride;
        const uint8_t* u_row = picture.u + source / 2 * picture.u_stride;
        const uint8_t* v_row = picture.v + source / 2 * picture.v_stride;
        for (int i = 0; i < columns; ++i) {
            y[i] = y_row[xs[i]], u[i] = u_row[xs[i] >> 1], v[i] = v_row[xs[i] >> 1];
        }
        chroma.read<1>(u, v, columns, picture.matrix);
        chroma.add(y, columns, picture.matrix, bgr + 3 * row * columns);
    }
}

}  // namespace

const YuvKernels FT_FOR_TARGET(yuv_kernels) = {to_bgr, gray, sample};

}  // namespace fasttrack
