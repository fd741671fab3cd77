// Copies right sides with their rows exchanged (laswp), beside the triangular solves of a large
// getrs or potrs. The flag is set for a bad pivot, or a zero on the factors' diagonal.
//
// A team is a whole block. It takes tiles that have one row for each of its threads, and each
// thread follows its row through all the exchanges.
//
// Macros: those of team.cuh.

#include "exchanges.cuh"
#include "team.cuh"

struct Parameters {
    StridedBatch diagonal;
    Strided<int> pivots;  // If it is null, no row moves.
    StridedBatch b, x;
    Teams teams;
    long long sides;
    int n, conjugate_b;
    int transposed;            // whether to undo the exchanges
    int sides_at_once, parts;  // `parts` teams share the tiles of each matrix.
};

extern "C" __global__ void __launch_bounds__(MAX_THREADS) exchange(const Parameters params) {
    for_each_matrix(params.teams, [&](Team& team, long long index) {
        const int n = params.n, size = team.size(), row_tiles = (n - 1) / size + 1;
        const Task task = task_at(index, params.parts);
        const long long tiles = row_tiles * ((params.sides - 1) / params.sides_at_once + 1);
        int* const rows = team.take<int>(size);  // some pivots, and then where the rows were

        for (long long tile = task.part; tile < tiles; tile += params.parts) {
            const int top = tile % row_tiles * size, height = min(size, n - top);
            const long long left = tile / row_tiles * params.sides_at_once;
            int row = top + team.own;
            if (left == 0 && row < n && params.diagonal.at(task.matrix, row, 0).is_zero())
                *params.teams.flag = 1;

            // No step moves a row above its own, so the later ones can be skipped.
            for (int first = top; first >= 0 && params.pivots.data; first -= size) {
                const int k = first + team.own;
                if (k < n) {
                    const int pivot = params.pivots.at(task.matrix, k, 0);
                    rows[team.own] = checked_pivot(pivot, k, n, params.teams.flag);
                }
                team.sync();
                row = row_before(row, rows, first, min(size, n - first));
                team.sync();
            }
            rows[team.own] = row;
            team.sync();

            const StridedBatch b = params.b.from(task.matrix, 0, left),
                               x = params.x.from(task.matrix, 0, left);
            const int width = min((long long)params.sides_at_once, params.sides - left);
            const bool by_rows = width > 1 && x.by_rows();
            team.for_each_element(height, width, by_rows, [&](int at, int column) {
                const int before = rows[at], after = top + at;
                x.at(0, params.transposed ? before : after, column) =
                    b.at(0, params.transposed ? after : before, column)
                        .conjugated(params.conjugate_b);
            });
            team.sync();
        }
    });
}
