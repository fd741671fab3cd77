// Finds the modified Givens rotation H that zeroes the second of (sqrt(d1) x1, sqrt(d2) y1), as
// BLAS's rotmg does. One thread does it all.
//
// Macros: REAL.

using Real = REAL;

struct Parameters {
    Real *d1, *d2, *x1, *y1;
    Real* param;  // H's form, and then H by columns. The elements that a form implies are not set.
};

enum Form { IDENTITY = -2, FULL, UNIT_DIAGONAL, UNIT_OFF_DIAGONAL };

// A row of H, with the weight and the element that it gives.
struct Row {
    Real left, right, weight, element;

    // Keeps the weight far from overflow and underflow. Returns whether it had to.
    __device__ bool rescale() {
        constexpr Real STEP = 0x1p12, LIMIT = STEP * STEP;
        const Real before = weight;
        while (weight && isfinite(weight) && (fabs(weight) <= 1 / LIMIT || fabs(weight) >= LIMIT)) {
            const Real factor = fabs(weight) > 1 ? STEP : 1 / STEP;
            left *= factor, right *= factor, element *= factor, weight /= factor * factor;
        }
        return weight != before;
    }
};

extern "C" __global__ void find_rotation(const Parameters params) {
    if (threadIdx.x) return;
    const Real d1 = *params.d1, d2 = *params.d2, x = *params.x1, y = *params.y1;
    if (!(d1 < 0) && d2 * y == 0) {
        params.param[0] = IDENTITY;
        return;
    }
    // Where negative weights allow no rotation, everything becomes zero.
    Form form = FULL;
    Row top = {}, bottom = {};
    const Real first = d1 * x * x, second = d2 * y * y;
    if (!(d1 < 0) && fabs(first) > fabs(second)) {
        const Real above = d2 * y / (d1 * x), below = -y / x, growth = 1 - above * below;
        if (growth > 0) {
            form = UNIT_DIAGONAL;
            top = {1, above, d1 / growth, x * growth}, bottom = {below, 1, d2 / growth};
        }
    } else if (!(d1 < 0 || d2 < 0)) {
        const Real upper = d1 * x / (d2 * y), lower = x / y, growth = 1 + upper * lower;
        form = UNIT_OFF_DIAGONAL;
        top = {upper, 1, d2 / growth, y * growth}, bottom = {-1, lower, d1 / growth};
    }
    if (top.rescale() | bottom.rescale()) form = FULL;

    *params.d1 = top.weight, *params.d2 = bottom.weight, *params.x1 = top.element;
    params.param[0] = form;
    if (form != UNIT_DIAGONAL) params.param[1] = top.left, params.param[4] = bottom.right;
    if (form != UNIT_OFF_DIAGONAL) params.param[2] = bottom.left, params.param[3] = top.right;
}
