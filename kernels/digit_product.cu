// The Laplacian of the 0/1 kernel on integer tensor cores. Vectors become 32-bit fixed point in
// four byte planes, so the sum over neighbours is exact and D x - K x loses nothing to cancellation.
// Operands are ordered as in shorts.cuh.
#include "mma.cuh"
#include "tiles.cuh"

#define GROUPS (WIDTH / 8)

// The power of two that brings a column's peak into [2^29, 2^30).
INLINE int fixed_exponent(u32 peak) { return 156 - (int)(peak >> 23); }

INLINE double scale_of(const double* scale, i64 row) { return scale ? scale[row] : 1; }
INLINE int to_fixed(float x, double scale, int exponent) { return __double2int_rn(ldexp(x * scale, exponent)); }

// A warp owns a tile and eight columns. It writes their byte planes as B operands,
// digits[tile][GROUPS][half][lane][plane], and their sums[tile][WIDTH].
KERNEL(32) pack_digits(i64 count, const float* x, const double* scale, const u32* peaks, i64 n, u32* digits,
                       double* sums) {
  if (warp_index() >= count) return;
  i64 tile = warp_index() / GROUPS, column = warp_index() % GROUPS * 8 + lane_index() / 4;
  int exponent = fixed_exponent(peaks[column]);
  i64 total = 0;
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    Packed<u32, 4> planes = {};
#pragma unroll
    for (int byte = 0; byte < 4; ++byte) {
      i64 i = tile * 32 + 8 * byte + 4 * half + lane_index() % 4;
      int fixed = i < n ? to_fixed(x[i * WIDTH + column], scale_of(scale, i), exponent) : 0;
      total += fixed;
#pragma unroll
      for (int plane = 0; plane < 4; ++plane) planes.at[plane] |= ((u32)fixed >> 8 * plane & 255) << 8 * byte;
    }
    reinterpret_cast<Packed<u32, 4>*>(digits)[(2 * warp_index() + half) * 32 + lane_index()] = planes;
  }
  for (int step = 2; step; step /= 2) total += __shfl_xor_sync(ALL_LANES, total, step);
  if (lane_index() % 4 == 0) sums[tile * WIDTH + column] = total;
}

// y_i = scale_i * sum_j K_ij scale_j (x_i - x_j), with `scaled_sums` = K scale. `scale` may be missing.
// A warp owns a row tile. The 32-bit sums hold for up to 2^18 cut pairs a tile.
KERNEL(32) apply_digits(i64 count, Tiles tiles, TilePairs pairs, Constant stored, const double* scale,
                        const double* scaled_sums, const u32* peaks, const u32* digits, const double* sums,
                        const float* x, float* y) {
  if (warp_index() >= count) return;
  i64 tile = warp_index();
  int g = lane_index() / 4, q = lane_index() % 4;

  int totals[2][GROUPS][4][4] = {};  // [row half][column group][plane][entry of C]
  for (i64 pair = pairs.cut_start[tile], stop = pairs.cut_stop[tile]; pair < stop; ++pair) {
    Packed<u32, 4> masks = four_masks(tiles, tile, pairs, pair);
    u32 a[8];
#pragma unroll
    for (int i = 0; i < 8; ++i) a[i] = masks.at[i / 4 * 2 + i % 2] >> (q + 4 * (i / 2 % 2)) & 0x01010101u;
    const u32* operands = digits + pairs.cut[pair] * 32ll * WIDTH + 4 * lane_index();
#pragma unroll
    for (int group = 0; group < GROUPS; ++group) {
      Packed<u32, 4> b0 = load<4>(operands + 256 * group), b1 = load<4>(operands + 256 * group + 128);
#pragma unroll
      for (int half = 0; half < 2; ++half) {
#pragma unroll
        for (int plane = 0; plane < 3; ++plane)
          mma_unsigned(totals[half][group][plane], a + 4 * half, b0.at[plane], b1.at[plane]);
        mma_signed(totals[half][group][3], a + 4 * half, b0.at[3], b1.at[3]);
      }
    }
  }

  double full = sum_full_tiles(pairs, tile, sums + lane_index() % WIDTH, WIDTH);
#pragma unroll
  for (int half = 0; half < 2; ++half)
#pragma unroll
    for (int group = 0; group < GROUPS; ++group)
#pragma unroll
      for (int entry = 0; entry < 4; ++entry) {
        int v = 8 * group + 2 * q + entry % 2;
        i64 cut = 0, row = tile * 32 + 4 * g + 2 * half + entry / 2, at = row * WIDTH + v;
#pragma unroll
        for (int plane = 0; plane < 4; ++plane) cut += totals[half][group][plane][entry] * (1ll << 8 * plane);
        double total = cut + __shfl_sync(ALL_LANES, full, v);
        if (row >= tiles.n) continue;
        int exponent = fixed_exponent(peaks[v]);
        double own_scale = scale_of(scale, row);
        y[at] = ldexp(scaled_sums[row] * to_fixed(x[at], own_scale, exponent) - own_scale * total, -exponent);
      }
}
