// The exponentials of a batch of matrices, with one team of threads for each matrix.
//
// The method is that of _ops/linalg/expm.py: a Taylor polynomial of A / 2^s, evaluated in powers of
// A^4, is squared s times. Each matrix has its own s. A matrix with NaN or Inf gives NaN.
//
// Macros: those of team.cuh.

#define IS_COMPACT 1

#include "scaling.cuh"
#include "team.cuh"

struct Parameters {
    StridedBatch a, x;
    Teams teams;
    int n, conjugate;
};

// Up to a norm of sqrt(2), this degree has a backward error under the rounding.
constexpr int POWERS = 4, DEGREE = sizeof(Real) == 4 ? 12 : 20;
// An element of a power must stay under 2 to this, so that no sum of them overflows.
constexpr int MAX_BITS = Limits::BIAS - 28;

// 1 / k!, from k = 1.
__device__ const Real TAYLOR[] = {
    1.0 / 1,               1.0 / 2,                1.0 / 6,                  1.0 / 24,
    1.0 / 120,             1.0 / 720,              1.0 / 5040,               1.0 / 40320,
    1.0 / 362880,          1.0 / 3628800,          1.0 / 39916800,           1.0 / 479001600,
    1.0 / 6227020800,      1.0 / 87178291200,      1.0 / 1307674368000,      1.0 / 20922789888000,
    1.0 / 355687428096000, 1.0 / 6402373705728000, 1.0 / 121645100408832000,
    1.0 / 2432902008176640000};

// Square matrices side by side.
struct Squares {
    Matrix all;

    __device__ Matrix operator[](int k) const {
        return all.from(0, k * all.rows).top_left(all.rows, all.rows);
    }
};

// Each thread takes TILE x TILE elements. They are spread out, so that neighbouring threads read
// neighbouring rows.
template <int TILE>
__device__ void multiply_in_tiles(const Team& team, Matrix a, Matrix b, Matrix c, bool adds) {
    const int n = c.rows, tiles = (n + TILE - 1) / TILE;
    team.for_each(tiles * tiles, [&](int tile) {
        const int first_row = tile % tiles, first_column = tile / tiles;
        Element negated[TILE][TILE] = {};
#pragma unroll 2
        for (int k = 0; k < n; ++k) {
            Element left[TILE], right[TILE];
#pragma unroll
            for (int i = 0; i < TILE; ++i) {
                left[i] = a.at(min(first_row + i * tiles, n - 1), k);
                right[i] = b.at(k, min(first_column + i * tiles, n - 1));
            }
#pragma unroll
            for (int at = 0; at < TILE * TILE; ++at) {
                Element& sum = negated[at % TILE][at / TILE];
                sum = sum.less(left[at % TILE], right[at / TILE]);
            }
        }
#pragma unroll
        for (int at = 0; at < TILE * TILE; ++at) {
            const int row = first_row + at % TILE * tiles;
            const int column = first_column + at / TILE * tiles;
            if (row >= n || column >= n) continue;
            const Element before = adds ? c.at(row, column) : Element::of(0);
            c.at(row, column) = before.plus(negated[at % TILE][at / TILE].scaled(-1));
        }
    });
}

// Writes A B to C, or adds it. An empty C skips the work. It ends with a barrier.
__device__ inline void multiply(const Team& team, Matrix a, Matrix b, Matrix c, bool adds) {
    if (a.rows * a.rows > 4 * team.size()) {
        multiply_in_tiles<PARTS == 1 ? 4 : 3>(team, a, b, c, adds);
    } else {
        multiply_in_tiles<2>(team, a, b, c, adds);
    }
    team.sync();
}

// A number with this biased exponent is under 2 to the power that is returned.
__device__ inline int bits_of(int exponent) { return exponent - Limits::BIAS + 1; }

// In two steps, because the whole factor may be out of range.
__device__ inline Element halved(Element x, int times) {
    return x.scaled(Limits::power_of_two(-(times / 2)))
        .scaled(Limits::power_of_two(times / 2 - times));
}

// Forms A^2 to A^4 from A, and tells if all are small enough.
__device__ inline bool form_powers(const Team& team, Squares powers) {
#pragma unroll 1
    for (int k = 1; k < POWERS; ++k)
        multiply(team, powers[(k - 1) / 2], powers[k / 2], powers[k], false);
    const int n = powers.all.rows;
    int exponent = 0;
    team.for_each_element(n, POWERS * n, false, [&](int row, int column) {
        exponent = max(exponent, exponent_of(powers.all.at(row, column)));
    });
    return bits_of(team.largest(exponent)) <= MAX_BITS;
}

// Writes the row `weights` times |A| over 2^shift to `sums`, and returns the bits of the largest.
// It ends with a barrier.
__device__ inline int weigh(const Team& team, const Real* weights, int shift, Matrix a,
                            Real* sums) {
    const Real factor = Limits::power_of_two(-shift);
    int exponent = 0;
    team.for_each(a.columns, [&](int column) {
        Real sum = 0;
#pragma unroll 2
        for (int row = 0; row < a.rows; ++row) {
            const Element x = a.at(row, column);
            sum += weights[row] * factor * (fabs(x.re()) + fabs(x.im()));
        }
        sums[column] = sum;
        exponent = max(exponent, Limits::biased_exponent(sum));
    });
    return bits_of(team.largest(exponent));
}

// Returns how often A must be halved, by bounds on the 1-norms of the first four powers that the
// polynomial leaves out. `room` has 2 n numbers.
__device__ inline int count_halvings(const Team& team, Squares powers, Real* room) {
    const int n = powers.all.rows;
    Real *weights = room, *sums = room + n;
    team.for_each(n, [&](int k) { weights[k] = 1; });
    team.sync();
    int shift = 0, total_shift = 0, halvings = 0;
#pragma unroll 1
    for (int reached = 0; reached < DEGREE; reached += POWERS) {
        total_shift += shift = weigh(team, weights, shift, powers[POWERS - 1], sums);
        Real* const used = weights;
        weights = sums;
        sums = used;
    }
#pragma unroll 1
    for (int k = 0; k < POWERS; ++k) {
        const int bits = total_shift + weigh(team, weights, shift, powers[k], sums);
        const int power = DEGREE + 1 + k;
        // This rounds up bits / power - 1 / 2.
        halvings = max(halvings, (2 * bits + power - 1) / (2 * power));
    }
    return halvings;
}

// The terms of the polynomial from the power after `skipped`, less their factor A^skipped.
__device__ inline void write_terms(const Team& team, Squares powers, int skipped, Matrix target) {
    team.for_each_element(target.rows, target.columns, false, [&](int row, int column) {
        Element sum = Element::of(0);
#pragma unroll
        for (int k = POWERS - 1; k >= 0; --k)
            sum = sum.plus(powers[k].at(row, column).scaled(TAYLOR[skipped + k]));
        target.at(row, column) = sum;
    });
    team.sync();
}

__device__ inline void sine_and_cosine(double x, double& sine, double& cosine) {
    sincos(x, &sine, &cosine);
}

// sincosf would reduce a large angle in double precision. Here x / pi is found in two parts.
__device__ inline void sine_and_cosine(float x, float& sine, float& cosine) {
    const float inverse_pi = 0x1.45f306p-2f, rest_of_it = 0x1.b93910p-27f;
    const float high = __fmul_rn(x, inverse_pi), low = fmaf(x, inverse_pi, -high) + x * rest_of_it;
    sincospif(high - 2 * rintf(high / 2) + low, &sine, &cosine);
}

__device__ inline Element exponential(Element x) {
    Real sine = 0, cosine = 1;
    if (PARTS == 2) sine_and_cosine(x.im(), sine, cosine);
    return Element::of(cosine, sine).scaled(exp(x.re()));
}

extern "C" __global__ void __launch_bounds__(MAX_THREADS) expm(const Parameters params) {
    for_each_matrix(params.teams, [&](Team& team, long long matrix) {
        const int n = params.n;
        const Squares powers = {team.take_matrix(n, POWERS * n)};
        Matrix x = team.take_matrix(n, n), spare = team.take_matrix(n, n);
        Real* const room = team.take<Real>(2 * n);
        const Matrix a = powers[0];
        const auto take_spare = [&] {
            const Matrix old = x;
            x = spare;
            spare = old;
        };

        const StridedBatch source = params.a.from(matrix, 0, 0);
        int exponent = 0, has_lower = 0, has_upper = 0;
        team.for_each_element(n, n, source.by_rows(), [&](int row, int column) {
            const Element element = source.at(0, row, column).conjugated(params.conjugate);
            exponent = max(exponent, exponent_of(element));
            has_lower |= row > column && !element.is_zero();
            has_upper |= row < column && !element.is_zero();
            a.at(row, column) = element;
        });
        exponent = team.largest(exponent);
        const bool is_finite = Scale{exponent}.is_finite();
        const bool is_triangular = team.largest(has_lower) + team.largest(has_upper) < 2;

        // A matrix whose powers are too large is halved before they are formed again.
        int early_halvings = 0;
        for (bool is_first = true;; is_first = false) {
            const bool is_safe = form_powers(team, powers);
            if (!is_first || !team.sync_any(!is_safe)) break;
            if (!is_safe) {
                early_halvings =
                    max(bits_of(exponent) + bits_to_hold(2 * n) - MAX_BITS / POWERS, 0);
                team.for_each_element(n, n, false, [&](int row, int column) {
                    Element& element = a.at(row, column);
                    element = is_finite ? halved(element, early_halvings) : Element::of(0);
                });
            }
            team.sync();
        }
        const int halvings = count_halvings(team, powers, room);
        team.for_each_element(n, n, false, [&](int row, int column) {
#pragma unroll
            for (int k = 0; k < POWERS; ++k)
                powers[k].at(row, column) = halved(powers[k].at(row, column), (k + 1) * halvings);
        });
        team.sync();

        write_terms(team, powers, DEGREE - POWERS, x);
#pragma unroll 1
        for (int skipped = DEGREE - 2 * POWERS; skipped >= 0; skipped -= POWERS) {
            write_terms(team, powers, skipped, spare);
            multiply(team, powers[POWERS - 1], x, spare, true);
            take_spare();
        }
        team.for_each(n, [&](int k) { x.at(k, k) = x.at(k, k).plus(Element::of(1)); });

        for (int left = is_finite ? early_halvings + halvings : 0;; --left) {
            team.for_each(is_triangular && left >= 0 ? n : 0, [&](int k) {
                const Element given = source.at(0, k, k).conjugated(params.conjugate);
                x.at(k, k) = exponential(halved(given, left));
            });
            if (!team.sync_any(left > 0)) break;
            multiply(team, x, x, spare.top_left(left > 0 ? n : 0, n), false);
            if (left > 0) take_spare();
        }
        team.store(params.x.from(matrix, 0, 0), n, n, [&](int row, int column) {
            return is_finite ? x.at(row, column) : not_a_number();
        });
    });
}
