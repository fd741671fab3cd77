"""The measured thresholds at which an operation changes its algorithm, or takes the vendor's.

They were chosen by timing both paths on an H100 or an H200. Each path is right at any size, so a
threshold only changes the speed and the last bits. Tile sizes and variants are in each kernel's
plan, and the cost models of transfers head their own files.
"""

from gpulinalg._base.dtypes import COMPLEX64, FLOAT32, FLOAT64, DType, parts_of
from gpulinalg._base.layout import divide_up

# gemm

# A product with one size this large, and the others narrow, takes the tall-skinny kernels.
# A triangle up to 32 wide with this many right sides takes tall_solve.cu.
MIN_TALL_ROWS = 16384
# In float32, X @ S with a column-major X stays with cuBLAS if S has more elements than this.
# Past that, converting X for the FP64 tensor cores costs all that our kernel gains.
MAX_SINGLE_PRECISION_S = 24 * 24
# cuBLAS already reaches the hardware's limit for a float64 vector against this many long
# column-major columns.
MIN_COLUMNS_FOR_GEMV = 24
# A batch of this many small products takes batched_product.cu.
MIN_PRODUCT_BATCH = 64
# small_product.cu stops where its time on the GPU nears that of a call to cuBLAS on the host.
# These count real numbers: the terms of one sum, and the rounds of loads over all warps.
MAX_SMALL_TERMS, MAX_SMALL_ROUNDS = 256, 4096


def tiled_product_pays(dtype: DType, tiles: int, rounds: int, is_gram: bool) -> bool:
    """Compare tiled_product.cu with cuBLAS, given its 32 x 32 tiles and its rounds of 16 terms.

    Both count real numbers. A product stops where small_product.cu does. A Gram matrix has half the
    tiles, and would take cuBLAS a second launch to mirror.
    """
    if rounds > (500 if tiles <= MAX_TILES_TO_QUARTER else 200 if is_gram else 96):
        return False
    if is_gram:
        most = 200_000 if dtype == COMPLEX64 else 50_000 if dtype.kind == "c" else 35_000
        return rounds <= 12 or tiles * rounds <= most
    return tiles * (rounds + 2) <= (16_000 if dtype in (FLOAT32, COMPLEX64) else 11_000)


# A few tiles with many rounds are cut into quarters, which keep more of the GPU busy.
MAX_TILES_TO_QUARTER, MIN_ROUNDS_TO_QUARTER = 40, 17


def tiny_product_pays(dtype: DType, m: int, n: int, k: int) -> bool:
    """Compare a thread for each element with a warp for each product, on a long batch."""
    return m * n <= 32 and m * n * k * parts_of(dtype) <= 160


def max_batched_product(dtype: DType) -> int:
    """Return the size past which cuBLAS is near the hardware's limit on a long batch."""
    return 24 if dtype == FLOAT64 else 16


# gram

# herk has half the arithmetic of a product, but fills the GPU only from about this width.
# The keys are NumPy's kinds: "f" for real types and "c" for complex ones.
MIN_HERK_WIDTH = {"f": 1200, "c": 850}

# trsm, trmm and trtri

# A large triangle is solved this many real columns at a time. Wider blocks make the products
# between them more efficient, and the solves less.
TRSM_BLOCK = 512
# One launch reads the whole triangle for every few right sides. Past this many, a triangle is cut
# into blocks even if one launch could take it.
MAX_UNBLOCKED_SIDES = 4096
# Past this many real right sides, two launches of tall_solve.cu beat one of the general kernel.
MIN_SIDES_FOR_TWO_TALL_SOLVES = 100_000
# cuBLAS's trmm has no batched form, and is slow on a block of MIN_TALL_ROWS. There, a triangle up
# to this size is filled with zeros and goes to gemm.
MAX_TRMM_AS_GEMM = 64


def small_trsm_pays(count: int, n: int, sides: int) -> bool:
    """Compare a team for each triangle with the kernels that share out its right sides."""
    is_tall = sides >= 64 and count * sides >= MIN_TALL_ROWS
    return n <= (128 if count >= 8 else 64) and not is_tall


# Inside other work, where it saves no host time, trsm_small.cu takes only batches this long.
MIN_SMALL_TRSM_BATCH = 64


# cuBLAS is several times quicker on a few long right sides if they are columns, and not rows.
MAX_FEW_SIDES, MIN_LONG_SIDE = 64, 513


def few_sides_pay(dtype: DType, count: int, n: int, sides: int) -> bool:
    """Compare a block for each 32 unknowns, and for each four sides, with one for eight sides."""
    groups = count * divide_up(sides, 4)
    is_few = groups <= (64 if count > 1 else 32) and groups * n * parts_of(dtype) <= 1 << 16
    return is_few and n > (170 if dtype.kind == "c" else 288)


def vendor_trsm_is_as_fast(dtype: DType, n: int, sides: int) -> bool:
    """Tell if our arithmetic in double precision would show, on one triangle."""
    return dtype == COMPLEX64 and sides > 32768 and n > 128


# cholesky


def whole_cholesky_pays(count: int, n: int) -> bool:
    """Compare a matrix in one block's registers with cholesky_tiles.cu, which gives it several."""
    return n <= (128 if count >= 16 else 96)


def cholesky_by_lanes_pays(n: int) -> bool:
    """Compare cholesky_small.cu, which pads n to a power of two, with cholesky_block.cu."""
    return n <= 16 or 24 < n <= 32


# One launch factors a matrix up to this size. A larger one goes in panels with a herk between
# them, until only the tail is left.
MAX_ONE_LAUNCH_CHOLESKY = {"f": 4096, "c": 3072}
CHOLESKY_PANEL, CHOLESKY_TAIL = 512, 2048
# From this size, cuSOLVER hides its panels behind its updates, and is as fast.
MIN_VENDOR_CHOLESKY = 8193

# The panels of blocked LU and QR take the first of these widths that fits shared memory.
PANEL_WIDTHS = 32, 16

# solve and inv

# From this size, our triangular solves gain more on the GPU than their calls cost on the host.
MIN_LU_BY_OUR_SOLVES = 160
# The largest matrix that cuBLAS's batched LU, cuSOLVER's XsyevBatched and svd_small.cu are given.
MAX_BATCHED_N = 512


def small_solve_pays(count: int, n: int, uses: int) -> bool:
    """Compare one launch of our kernel with the vendor's LU.

    `uses` counts the systems of the batch that share each matrix. The kernel factors it for each.
    """
    return (count > 1 or n <= 150) and (uses <= 128 or n <= 16)


def blocked_lu_pays(count: int, n: int, sides: int) -> bool:
    """Compare our panels with the vendor's LU. One team moves all the columns of a matrix."""
    return sides <= 2 * n and count >= max(n // 256, 2)


def solves_in_registers(dtype: DType, count: int, n: int, sides: int) -> bool:
    """Compare the two eliminations of lu_small.cu.

    Registers are quicker for one matrix, but they are padded to 64 x 64, and so hold fewer at once.
    """
    is_long = dtype != FLOAT32 and count >= (400 if dtype.itemsize == 16 else 550)
    return not (is_long and 32 < n <= (48 if sides <= 16 else 40))


def lu_steps_pay(dtype: DType, count: int, n: int) -> bool:
    """Compare lu_step.cu with the vendor's LU, and in a long batch with the panels."""
    return n > 96 and (count <= 64 or n >= 448 * parts_of(dtype))


# lu_step.cu reads and writes the rest of the matrix for each panel. While that has more real
# numbers than this, blocks of LU_BLOCK columns leave it to one deep product.
MAX_LU_STEP_NUMBERS, LU_BLOCK = 7 << 20, 512
# One matrix is eliminated together with right sides of up to this many bytes.
MAX_RIDING_BYTES = 32 << 20


def batched_lu_pays(count: int, n: int) -> bool:
    """Tell if there are enough matrices for cuBLAS, which gives each to one block of threads."""
    return count > 1 and n <= min(32 * count, MAX_BATCHED_N)


# qr


def two_rounds_pay(m: int, n: int) -> bool:
    """Compare two rounds of Cholesky QR on the device with the other routes.

    On a very large, narrow matrix it is worth asking the host if one round is enough.
    """
    return m >= 2 * n and (m * n < 1 << 23 or n > 48)


# Rounds whose small factors are found on the host pay only on a very tall matrix.
MIN_CHOLESKY_QR_ROWS = 4096


def cholesky_qr_pays(m: int, n: int) -> bool:
    return m >= max(MIN_CHOLESKY_QR_ROWS, 3 * n * n)


def small_qr_pays(dtype: DType, count: int, m: int, n: int) -> bool:
    """Compare qr_small.cu with the vendor's QR, which gives one matrix several multiprocessors."""
    return count > 1 or min(m, n) <= 16 or m * n * dtype.itemsize <= 144_000


def qr_pipeline_pays(dtype: DType, count: int, m: int, n: int) -> bool:
    """Compare qr_pipeline.cu, whose steps are quick but use no tensor cores, with the others."""
    short, nbytes = min(m, n), m * n * dtype.itemsize
    if short <= 24 and nbytes <= 64 << 10:  # One team is done as soon.
        return False
    if count > 1:  # A warp holds 128 rows, and at least half of them must be of use.
        return m > 64 and count * nbytes <= 128 << 20
    if m >= 2 * n or (n >= 2 * m and m <= 256):  # The other routes of these are mostly products.
        return short <= 256 and max(m, 128) * n <= 1 << 21 and short * nbytes <= 2e9
    return nbytes <= 32 << 20


def blocked_qr_pays(count: int, m: int) -> bool:
    """Compare our panels, which take a batch at once, with a loop over the vendor's QR."""
    return count >= min(3 + m // 400, 12)


# eigh


def small_eigh_pays(count: int, n: int) -> bool:
    """Compare eigh_small.cu, whose iteration is serial within a matrix, with eigh_block.cu."""
    return n <= 8 or (n < 20 and count > 2000)


def block_eigh_pays(dtype: DType, count: int, n: int, in_shared: bool) -> bool:
    """Compare eigh_block.cu with the routes that give a matrix several multiprocessors."""
    if not in_shared:
        return count >= (12 if n <= 128 else 30)
    return count >= 10 or n <= {4: 200, 8: 128, 16: 100}[dtype.itemsize]


def _is_small_for_syev_batched(dtype: DType, n: int) -> bool:
    """Tell if XsyevBatched takes its quicker algorithm, which it has for small matrices."""
    return n <= (256 if dtype == FLOAT32 else 128)


def eigh_kernel_pays(dtype: DType, n: int, launches: int) -> bool:
    """Tell if eigh.cu beats cuSOLVER.

    One launch beats one call of Xsyevd, but XsyevBatched loses only to a few launches.
    """
    if n > MAX_BATCHED_N:
        return True
    if not _is_small_for_syev_batched(dtype, n):
        return launches <= 8
    return launches <= (3 if n > 90 else 2)


# The columns in a panel of the large reduction. 16 and 64 are 1% to 2% slower.
SYTRD_PANEL_WIDTH = 32
# The real reflectors that the way back applies at once. It takes half as many complex ones.
REFLECTORS_IN_A_PRODUCT = 512


def large_eigh_pays(dtype: DType, n: int) -> bool:
    """Tell if eigh_large.py beats eigh.cu, one launch of which takes several smaller matrices."""
    return n >= (600 if dtype.kind == "c" else 529)


def syev_batched_pays(dtype: DType, count: int, n: int) -> bool:
    """Compare XsyevBatched, whose time hardly depends on a short batch, with a loop of Xsyevd."""
    if _is_small_for_syev_batched(dtype, n):
        return count >= 2
    return count >= (6 if n <= 256 else 8) and n <= MAX_BATCHED_N


# svd


def small_svd_pays(count: int, m: int, n: int, u_columns: int, in_shared: bool) -> bool:
    """Compare svd_small.cu, which takes a batch at once, with a loop over the other routes.

    Past the largest n, one launch would take seconds, and nothing could interrupt it.
    """
    if in_shared:
        # The other routes take three times as many launches if the vectors are wanted.
        return count >= 0.5 + n * n / 8200 or (u_columns > 0 and count >= n * (m + n) / 20_000)
    return n <= MAX_BATCHED_N and count >= 0.5 + m * n / 8200 + m * max(u_columns - n, 0) / 200_000


def qr_first_pays(m: int, n: int, in_shared: bool) -> bool:
    """Tell if svd_small.cu is quicker on R than on A, given where A would lie."""
    return m >= 8 * n and n >= 16 if in_shared else m >= 2 * n


# The width from which our kernels and Xgesvdp beat QR iteration, and Xgesvdp for the values alone.
MIN_DIRECT_SVD, MIN_POLAR_SVD_FOR_VALUES = 24, 160
# gebrd.cu gives a block at least this many rows and columns.
MIN_GEBRD_TILE = 32
# The columns that one launch of it reduces, while the matrix is too large for shared memory.
# This and the next are multiples of 32, which keeps the rest of the matrix aligned.
GEBRD_STEPS = 256
# The columns in a panel of gebrd_panel.cu.
GEBRD_PANEL_WIDTH = 32


def gebrd_panel_pays(dtype: DType, m: int, n: int) -> bool:
    """Compare one read of the matrix in each step with gebrd.cu's two reads and a write."""
    return m * n * dtype.itemsize > (52e6 if dtype.kind == "c" else 40e6)


def gebrd_beats_qr_first(m: int, n: int) -> bool:
    """Tell if one tall matrix is reduced as quickly as its R, which is too large for a team."""
    return n > 64 and m * n <= 1_500_000


# From here on, the thresholds are estimates from counts of launches and work. The map checks them.

# det, slogdet and lu_factor

# One team eliminates a matrix up to this size in registers. Past it, the vendor's getrf is quicker
# on a single matrix.
MAX_SINGLE_SMALL_LU = 128
# An oblong matrix up to this size is filled with zeros until it is square, which changes no pivot.
MAX_PADDED_LU = 128

# lu_solve and cho_solve

# From this many right sides for each matrix, and MIN_TALL_ROWS in all, the kernels that share them
# out gain more than their three launches cost.
MIN_SIDES_FOR_SUBSTITUTION = 256
# Past this size they do so for a single matrix too.
MAX_SINGLE_SMALL_GETRS = 128

# pivoted_cholesky

# A panel takes the first of these widths that fits shared memory.
SHARED_PIVOTED_PANELS = 224, 160, 112, 80, 64, 48, 40, 32, 24, 16
# Otherwise one block reads its earlier columns from global memory at each step. So it is narrow,
# but for the first, which may spare the copy. Up to the last width, that is the only one.
PIVOTED_PANEL, FIRST_PIVOTED_PANEL, ONLY_PIVOTED_PANEL = 32, 64, 128
# The host waits for the rank after this many panels. Those past the rank are wasted.
PANELS_BETWEEN_WAITS = 4

# R alone

# One matrix with more rows is quicker by the tree than by one team, even if it fits that.
MAX_ROWS_FOR_ONE_TEAM = 2048

# The tree of QR factorisations

# A wider matrix would need too many levels.
MAX_TREE_COLUMNS = 48
# One larger matrix gains more from the faster passes of Cholesky QR than it loses by their waits.
MAX_TREE_ELEMENTS = 1 << 22
# A block takes about this much shared memory, and is at least this many times taller than its R.
TREE_BLOCK_BYTES, MIN_TREE_FAN_IN = 64 << 10, 4

# lstsq

# From this ratio of rows to columns, the SVD of R saves more than finding R costs.
MIN_ASPECT_FOR_QR = 1.25
# A narrower problem is shortened sooner by the tree, which needs no copy of A and B.
MIN_LSTSQ_COLUMNS_FOR_PIPELINE = 33
# A team reduces its matrix again for each B that shares it. Past this width, that does not pay.
MAX_SHARED_LSTSQ_COLUMNS = 16

# eig

# In global memory, a team takes about as long as the vendor does for a few matrices.
MIN_EIG_BATCH_IN_GLOBAL_MEMORY = 4

# einsum and tensordot

# Free axes that do not merge become a batch of products if each is at least this wide. Narrower
# ones would leave most of cuBLAS's tiles empty, so a copy and one product are taken instead.
MIN_SLICE_WIDTH = 32
