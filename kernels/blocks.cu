// Dense operations on blocks of vectors, each [n][width] with a panel dividing the width.
#include "common.cuh"

#define PATCH (PANEL / 4)

// Up to three blocks S and their images under the Laplacian.
struct Basis {
  const Value* x; const Value* w; const Value* p;
  const Value* lx; const Value* lw; const Value* lp;
};

INLINE const Value* block_of(const Basis& basis, int index, bool image) {
  if (image) return index == 0 ? basis.lx : index == 1 ? basis.lw : basis.lp;
  return index == 0 ? basis.x : index == 1 ? basis.w : basis.p;
}

// For each slab of `slab` rows, the panels on and above the diagonal of S' diag(mass) S and of
// (LS)' S, into partial[slab][2][size][size], where S is the first `size` columns of [x w p].
// A warp owns a slab and a pair of panels, a half-warp one of the two matrices, and a lane a
// square patch. Sums are in the blocks' precision over 32 rows and in float64 across them.
KERNEL(32) gram(i64 count, Basis basis, const Value* mass, i64 n, i64 width, Constant panel, i64 size,
                i64 slab, double* partial) {
  if (warp_index() >= count) return;
  int panels = size / PANEL, jobs = panels * (panels + 1) / 2;
  int left = 0, right = warp_index() % jobs;
  while (right >= panels - left) right -= panels - left++;
  right = (left + right) * PANEL + lane_index() % 4 * PATCH;
  left = left * PANEL + lane_index() / 4 % 4 * PATCH;
  bool is_stiffness = lane_index() >= 16;
  const Value* lefts = block_of(basis, left / width, is_stiffness) + left % width;
  const Value* rights = block_of(basis, right / width, false) + right % width;

  double totals[PATCH * PATCH] = {};
  i64 index = warp_index() / jobs, stop = lesser((index + 1) * slab, n);
  for (i64 first = index * slab; first < stop; first += 32) {
    Value sums[PATCH * PATCH] = {};
    int rows = lesser(stop - first, 32ll);
#pragma unroll 4
    for (int r = 0; r < rows; ++r) {
      Packed<Value, PATCH> a = load<PATCH>(lefts + (first + r) * width), b = load<PATCH>(rights + (first + r) * width);
      Value weight = is_stiffness ? 1 : mass[first + r];
#pragma unroll
      for (int e = 0; e < PATCH * PATCH; ++e) sums[e] += weight * a.at[e / PATCH] * b.at[e % PATCH];
    }
#pragma unroll
    for (int e = 0; e < PATCH * PATCH; ++e) totals[e] += sums[e];
  }
  double* corner = partial + ((2 * index + is_stiffness) * size + left) * size + right;
#pragma unroll
  for (int e = 0; e < PATCH * PATCH; ++e) corner[e / PATCH * size + e % PATCH] = totals[e];
}

// Adds one row of a block times coefficients[width][width] to a panel of totals.
INLINE void add_row_product(Packed<Value, PANEL>& totals, const Value* row, const Value* coefficients, i64 width) {
  for (int first = 0; first < width; first += 8) {
    Packed<Value, 8> factors = load<8>(row + first);
#pragma unroll
    for (int k = 0; k < 8; ++k) {
      Packed<Value, PANEL> line = load<PANEL>(coefficients + (first + k) * width);
#pragma unroll
      for (int v = 0; v < PANEL; ++v) totals.at[v] += factors.at[k] * line.at[v];
    }
  }
}

// out = a a_coefficients + b b_coefficients, where missing b_coefficients stand for the identity.
// A thread owns a row. `out` is neither a nor b.
KERNEL(1) combine(i64 count, const Value* a, const Value* a_coefficients, const Value* b,
                  const Value* b_coefficients, i64 width, Constant panel, Value* out) {
  i64 first = thread_index() * width;
  if (thread_index() >= count) return;
  for (int column = 0; column < width; column += PANEL) {
    Packed<Value, PANEL> totals = {};
    if (b_coefficients) add_row_product(totals, b + first, b_coefficients + column, width);
    else totals = load<PANEL>(b + first + column);
    add_row_product(totals, a + first, a_coefficients + column, width);
    *reinterpret_cast<Packed<Value, PANEL>*>(out + first + column) = totals;
  }
}

// out_ij = base_ij + row_factors_i column_factors_j (a_ij - minus_ij). `base`, `column_factors`
// and `minus` may be missing, and `out` may be any of the blocks. Four threads own a row.
KERNEL(4) add_scaled(i64 count, const Value* base, const Value* row_factors, const Value* column_factors,
                     const Value* a, const Value* minus, i64 width, Constant panel, Value* out) {
  i64 row = thread_index() / 4;
  if (row >= count) return;
  for (i64 column = thread_index() % 4 * PATCH; column < width; column += PANEL) {
    i64 at = row * width + column;
    Packed<Value, PATCH> total = {}, taken = {}, given = load<PATCH>(a + at);
    if (base) total = load<PATCH>(base + at);
    if (minus) taken = load<PATCH>(minus + at);
#pragma unroll
    for (int v = 0; v < PATCH; ++v)
      total.at[v] += row_factors[row] * (column_factors ? column_factors[column + v] : 1) * (given.at[v] - taken.at[v]);
    *reinterpret_cast<Packed<Value, PATCH>*>(out + at) = total;
  }
}

// A thread owns an entry, and hashes its position and the seed (SplitMix64) into [-1, 1).
KERNEL(1) fill_noise(i64 count, i64 seed, Value* out) {
  if (thread_index() >= count) return;
  u64 state = (((u64)seed << 40) + thread_index() + 1) * 0x9e3779b97f4a7c15ull;
  state = (state ^ state >> 30) * 0xbf58476d1ce4e5b9ull;
  state = (state ^ state >> 27) * 0x94d049bb133111ebull;
  out[thread_index()] = (int)((state ^ state >> 31) >> 32) / (Value)2147483648.0;
}
