// Learning and applying the translation filter in the Fourier domain.
//
// Two real channels travel as the real and imaginary parts of one complex plane and are never
// separated: a sum over the real channels is the Hermitian part of the same sum over the pairs.
// Spectra are transposed, so their rows are frequencies along x.
#pragma once

#include "fft.h"
#include "filter.h"

namespace fasttrack {
namespace {

constexpr int kPairs = kChannels / 2;
constexpr int kHalf = kCells / 2;

FT_INLINE ComplexVec load_pair(const Plane* planes, int pair, int at) {
    return {load(planes[2 * pair] + at), load(planes[2 * pair + 1] + at)};
}

FT_INLINE void store_pair(Plane* planes, int pair, int at, ComplexVec value) {
    store(planes[2 * pair] + at, value.re);
    store(planes[2 * pair + 1] + at, value.im);
}

void forward(const Plane* pair, Plane* out) { fft_plane<kCells>(pair[0], pair[1], out[0], out[1]); }

// The result is kArea times too large.
void inverse(const Plane* pair, Plane* out) { fft_plane<kCells>(pair[1], pair[0], out[1], out[0]); }

// The inner product of two feature maps, from their spectra.
float inner_product(const Plane* a, const Plane* b) {
    Vec total = {};
    for (int at = 0; at < kArea; at += kLanes) {
        Vec part = {};
        FT_UNROLL
        for (int c = 0; c < kChannels; ++c) part += load(a[c] + at) * load(b[c] + at);
        total += part;
    }
    return sum(total) / kArea;
}

// out[0] = sum over channels of a correlated with b, by shift modulo kCells. out[1] is spoilt.
void cross_correlate(const Plane* a, const Plane* b, Plane* out) {
    for (int at = 0; at < kArea; at += kLanes) {
        ComplexVec total = {};
        FT_UNROLL
        for (int pair = 0; pair < kPairs; ++pair) {
            total = total + correlate(load_pair(a, pair, at), load_pair(b, pair, at));
        }
        store_pair(out, 0, at, total * (1.f / kArea));
    }
    inverse(out, out);
}

// Moves shift zero to cell (kHalf, kHalf).
void centre_shifts(const float* response, float scale, float* out) {
    for (int at = 0; at < kArea; at += kLanes) {
        store(out + (at ^ (kHalf * kCells + kHalf)), load(response + at) * scale);
    }
}

// exp(2 pi i k shift / kCells) at each signed frequency k.
void phase_ramp(float shift, float* re, float* im) {
    const float angle = 2 * kPi * shift / kCells, step_re = cosf(angle), step_im = sinf(angle);
    re[0] = 1;
    im[0] = 0;
    for (int k = 1; k <= kHalf; ++k) {
        re[kCells - k] = re[k] = re[k - 1] * step_re - im[k - 1] * step_im;
        im[k] = re[k - 1] * step_im + im[k - 1] * step_re;
        im[kCells - k] = -im[k];
    }
    im[kHalf] = 0;  // Its own negative, so real; otherwise paired channels would mix.
}

// Moves the model towards a sample whose target lies (dx, dy) cells off centre. The shift theorem
// centres it, which saves extracting features a second time.
void blend_sample(Plane* model, const Plane* sample, float dx, float dy, float rate, Plane* out) {
    alignas(64) float x_re[kCells], x_im[kCells], y_re[kCells], y_im[kCells];
    phase_ramp(dx, x_re, x_im);
    phase_ramp(dy, y_re, y_im);
    for (int at = 0; at < kArea; at += kLanes) {
        const int u = at / kCells, v = at % kCells;
        const ComplexVec phase = ComplexVec{broadcast(x_re[u] * rate), broadcast(x_im[u] * rate)} *
                                 ComplexVec{load(y_re + v), load(y_im + v)};
        FT_UNROLL
        for (int pair = 0; pair < kPairs; ++pair) {
            store_pair(out, pair, at, load_pair(model, pair, at) * (1 - rate) + load_pair(sample, pair, at) * phase);
        }
    }
}

FT_INLINE Vec label_at(const FilterState& state, int at) {
    return state.label[at / kCells] * load(state.label + at % kCells);
}

// A spectrum that can also be read at the negated frequencies.
class Mirrored {
public:
    void set(int at, Vec value) {
        float* row = rows_[at / kCells];
        store(row + at % kCells, value);
        if (at % kCells == 0) row[kCells] = value[0];
    }

    Vec get(int at) const { return load(rows_[at / kCells] + at % kCells); }

    Vec opposite(int at) const {
        const float* row = rows_[(kCells - at / kCells) % kCells];
        return reverse(load(row + kCells - kLanes + 1 - at % kCells));
    }

private:
    alignas(64) float rows_[kCells][kCells + 16];
};

// One ADMM iteration, started from the last, on  |y - sum_c h_c * x_c|^2  with h zero outside
// the mask (Galoogahi, Fagg and Lucey, 2017). With u the dual variable, at each frequency:
//   g = q + x (y - x^H q) / (x^H x + mu), q = h - u;   h = mask(g + u);   u += g - h.
void refine_filter(FilterState& state, const Plane* model, float dual_decay) {
    Mirrored energy, fit_re, fit_im;
    Vec total_energy = {};
    for (int at = 0; at < kArea; at += kLanes) {
        ComplexVec fit = {};
        Vec power = {};
        FT_UNROLL
        for (int pair = 0; pair < kPairs; ++pair) {
            const ComplexVec x = load_pair(model, pair, at);
            fit = fit + correlate(x, load_pair(state.filter, pair, at) - load_pair(state.dual, pair, at) * dual_decay);
            power += x.re * x.re + x.im * x.im;
        }
        energy.set(at, power);
        fit_re.set(at, fit.re);
        fit_im.set(at, fit.im);
        total_energy += power;
    }
    const float mu = state.settings.penalty * sum(total_energy) / kArea + 1e-6f;
    for (int at = 0; at < kArea; at += kLanes) {
        const Vec gain = 1 / (energy.get(at) + energy.opposite(at) + 2 * mu);
        const ComplexVec step = ComplexVec{2 * label_at(state, at) - fit_re.get(at) - fit_re.opposite(at),
                                           fit_im.opposite(at) - fit_im.get(at)} * gain;
        FT_UNROLL
        for (int pair = 0; pair < kPairs; ++pair) {  // g + u
            store_pair(state.dual, pair, at, load_pair(state.filter, pair, at) + load_pair(model, pair, at) * step);
        }
    }
    for (int pair = 0; pair < kPairs; ++pair) {
        Plane* taps = state.taps + 2 * pair;
        inverse(state.dual + 2 * pair, taps);
        for (int at = 0; at < kArea; at += kLanes) {
            const Vec mask = state.mask_y[at / kCells] * (1.f / kArea) * load(state.mask_x + at % kCells);
            store_pair(taps, 0, at, load_pair(taps, 0, at) * mask);
        }
        forward(taps, state.filter + 2 * pair);
        for (int at = 0; at < kArea; at += kLanes) {
            store_pair(state.dual, pair, at, load_pair(state.dual, pair, at) - load_pair(state.filter, pair, at));
        }
    }
}

}  // namespace
}  // namespace fasttrack
