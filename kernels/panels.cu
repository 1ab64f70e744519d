// Row-by-row operations on panels. A panel is [n][WIDTH] and holds WIDTH vectors.
#include "common.cuh"

// out_ij = base_ij + row_factors_i column_factors_j (a_ij - minus_ij). A missing one is 0 in a sum
// and 1 in a product, and `out` may be any of the panels.
// Four threads own a row.
KERNEL(4) add_scaled(i64 count, const Value* base, const Value* row_factors, const Value* column_factors,
                     const Value* a, const Value* minus, Constant width, Value* out) {
  i64 row = thread_index() / 4, at = 4 * thread_index();
  if (row >= count) return;
  Four total = {}, taken = {}, given = {{1, 1, 1, 1}};
  if (a) given = load<4>(a + at);
  if (base) total = load<4>(base + at);
  if (minus) taken = load<4>(minus + at);
#pragma unroll
  for (int v = 0; v < 4; ++v) {
    Value factor = (row_factors ? row_factors[row] : 1) * (column_factors ? column_factors[at % WIDTH + v] : 1);
    total.at[v] += factor * (given.at[v] - taken.at[v]);
  }
  store(out + at, total);
}

// A thread owns an entry, and hashes its position and the seed (SplitMix64) into [-1, 1).
KERNEL(1) fill_noise(i64 count, i64 seed, Value* out) {
  if (thread_index() >= count) return;
  u64 state = (((u64)seed << 40) + thread_index() + 1) * 0x9e3779b97f4a7c15ull;
  state = (state ^ state >> 30) * 0xbf58476d1ce4e5b9ull;
  state = (state ^ state >> 27) * 0x94d049bb133111ebull;
  out[thread_index()] = (int)((state ^ state >> 31) >> 32) / (Value)2147483648.0;
}

// With r = lx - mass * x * values, the column sums of mass x², x lx, r w and r² / mass over each
// slab of rows, into partial[slab][4][WIDTH]. A warp owns a slab, and a lane four columns of every
// eighth row. Sums are in the panels' precision over four of a lane's rows, and in float64 across them.
KERNEL(32) sum_columns(i64 count, const Value* x, const Value* lx, const Value* w, const Value* mass,
                       const Value* values, i64 n, i64 slab, Constant width, double* partial) {
  if (warp_index() >= count) return;
  int column = lane_index() % 4 * 4;
  Four shifts = load<4>(values + column);
  double totals[4][4] = {};
  i64 stop = lesser((warp_index() + 1) * slab, n);
  for (i64 first = warp_index() * slab + lane_index() / 4; first < stop; first += 32) {
    Value sums[4][4] = {};
#pragma unroll
    for (int step = 0; step < 32; step += 8) {
      i64 row = first + step, at = row * WIDTH + column;
      if (row >= stop) break;
      Four own = load<4>(x + at), image = load<4>(lx + at), direction = load<4>(w + at);
      Value weight = mass[row], inverse = 1 / weight;
#pragma unroll
      for (int v = 0; v < 4; ++v) {
        Value residual = image.at[v] - shifts.at[v] * (weight * own.at[v]);
        sums[0][v] += weight * own.at[v] * own.at[v], sums[1][v] += own.at[v] * image.at[v];
        sums[2][v] += residual * direction.at[v], sums[3][v] += residual * inverse * residual;
      }
    }
#pragma unroll
    for (int i = 0; i < 16; ++i) totals[i / 4][i % 4] += sums[i / 4][i % 4];
  }
#pragma unroll
  for (int i = 0; i < 16; ++i) {
    double total = warp_sum(totals[i / 4][i % 4], 4);
    if (lane_index() < 4) partial[(4 * warp_index() + i / 4) * WIDTH + column + i % 4] = total;
  }
}

// Copies rows between block[panel][n][WIDTH], from `first_row` on, and matrix[row][columns], which
// is the layout that BLAS takes. There the panels stand side by side from `first_column` on. Rows
// on their way to the matrix are multiplied by any `mass`. A warp owns a row.
KERNEL(32) restack(i64 count, Value* block, i64 panels, i64 n, i64 first_row, const Value* mass,
                   i64 to_matrix, i64 first_column, i64 columns, Constant width, Value* matrix) {
  i64 row = warp_index();
  if (row >= count) return;
  int column = lane_index() % 4 * 4;
  Value weight = mass ? mass[first_row + row] : 1;
  for (i64 panel = lane_index() / 4; panel < panels; panel += 8) {
    Value* in_block = block + (panel * n + first_row + row) * WIDTH + column;
    Value* in_matrix = matrix + row * columns + first_column + panel * WIDTH + column;
    Four values = load<4>(to_matrix ? in_block : in_matrix);
#pragma unroll
    for (int v = 0; v < 4; ++v) values.at[v] *= weight;
    store(to_matrix ? in_matrix : in_block, values);
  }
}

// For each slab of rows and each column, into partial[slab][2][WIDTH]: the largest magnitude, and
// the least 2 * rank + (entry < 0) among the entries whose magnitude reaches the column's threshold.
// With no `ranks`, a row's rank is its number. A warp owns a slab.
KERNEL(32) find_leading(i64 count, const Value* x, const int* ranks, const double* thresholds, i64 n, i64 slab,
                        Constant width, double* partial) {
  if (warp_index() >= count) return;
  int column = lane_index() % WIDTH;
  Value peak = 0, threshold = thresholds[column];
  i64 least = 1ll << 40, stop = lesser((warp_index() + 1) * slab, n);
#pragma unroll 8
  for (i64 row = warp_index() * slab + lane_index() / WIDTH; row < stop; row += 32 / WIDTH) {
    Value entry = x[row * WIDTH + column];
    i64 key = 2 * (ranks ? ranks[row] : row) + (entry < 0);
    peak = fmax(peak, fabs(entry));
    if (fabs(entry) >= threshold) least = lesser(least, key);
  }
  peak = fmax(peak, __shfl_xor_sync(ALL_LANES, peak, WIDTH));
  least = lesser(least, __shfl_xor_sync(ALL_LANES, least, WIDTH));
  partial[warp_index() * 32 + lane_index()] = lane_index() < WIDTH ? (double)peak : (double)least;
}

// out[row][places[j]] = factors[j] * x[nodes[row]][j], for each column j whose place is not
// negative. With no `nodes`, a row is its own node. Sixteen threads own a row of out[count][columns].
KERNEL(16) write_columns(i64 count, const Value* x, const int* nodes, const int* places, const double* factors,
                         i64 columns, Constant width, Real* out) {
  i64 row = thread_index() / WIDTH;
  int column = thread_index() % WIDTH;
  if (row >= count || places[column] < 0) return;
  out[row * columns + places[column]] = factors[column] * x[(nodes ? nodes[row] : row) * WIDTH + column];
}
