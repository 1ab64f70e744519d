// The Laplacian of the 0/1 kernel on integer tensor cores. Vectors become 32-bit fixed point in
// four byte planes, so the sum over neighbours is exact and D x - K x loses nothing to cancellation.
//
// The order of rows and columns inside a product is free, and is chosen to suit the masks:
//   row 8 * r + g of A is row 4 * g + r of the tile;
//   byte b of a lane's half h of K is column 8 * b + 4 * h + q of the tile.
#include "mma.cuh"
#include "tiles.cuh"

#ifndef STORED
#define STORED 1
#endif
#define GROUPS (PANEL / 8)

// A thread owns a column of x[n][width] in a slab of rows, and raises peaks[column] to the
// largest |scale * x| there. The bits of non-negative floats sort as integers.
KERNEL(1) column_peaks(i64 count, const float* x, const double* scale, i64 n, i64 width, u32* peaks) {
  if (thread_index() >= count) return;
  i64 column = thread_index() % width, slabs = count / width;
  float peak = 0;
  for (i64 i = thread_index() / width; i < n; i += slabs)
    peak = fmax(peak, fabs((float)scale[i] * x[i * width + column]));
  if (__float_as_uint(peak) > peaks[column]) atomicMax(peaks + column, __float_as_uint(peak));
}

// The power of two that brings a column's peak into [2^29, 2^30).
INLINE int fixed_exponent(u32 peak) { return 156 - (int)(peak >> 23); }

INLINE int to_fixed(float x, double scale, int exponent) { return __double2int_rn(ldexp(x * scale, exponent)); }

// A warp owns a tile and eight columns. It writes their byte planes as B operands,
// digits[tile][width / 8][half][lane][plane], and their sums[tile][width].
KERNEL(32) pack_digits(i64 count, const float* x, const double* scale, const u32* peaks, i64 n, i64 width,
                       u32* digits, double* sums) {
  if (warp_index() >= count) return;
  i64 tile = warp_index() / (width / 8), column = warp_index() % (width / 8) * 8 + lane_index() / 4;
  int exponent = fixed_exponent(peaks[column]);
  i64 total = 0;
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    Packed<u32, 4> planes = {};
#pragma unroll
    for (int byte = 0; byte < 4; ++byte) {
      i64 i = tile * 32 + 8 * byte + 4 * half + lane_index() % 4;
      int fixed = i < n ? to_fixed(x[i * width + column], scale[i], exponent) : 0;
      total += fixed;
#pragma unroll
      for (int plane = 0; plane < 4; ++plane) planes.at[plane] |= ((u32)fixed >> 8 * plane & 255) << 8 * byte;
    }
    reinterpret_cast<Packed<u32, 4>*>(digits)[(2 * warp_index() + half) * 32 + lane_index()] = planes;
  }
  for (int step = 2; step; step /= 2) total += __shfl_xor_sync(ALL_LANES, total, step);
  if (lane_index() % 4 == 0) sums[tile * width + column] = total;
}

// The masks of the four rows that the lane's A operands come from.
INLINE Packed<u32, 4> operand_masks(const Tiles& tiles, i64 tile, const TilePairs& pairs, i64 pair) {
  int first_row = lane_index() / 4 * 4;
  if (STORED) return load<4>(pairs.masks + pair * 32 + first_row);
  u32 mask = measure_mask(tiles, tile, tiles, pairs.cut[pair]);
  Packed<u32, 4> masks;
#pragma unroll
  for (int r = 0; r < 4; ++r) masks.at[r] = __shfl_sync(ALL_LANES, mask, first_row + r);
  return masks;
}

// y_i = scale_i * sum_j K_ij scale_j (x_i - x_j), with `reach` = K scale. A warp owns a row tile
// and a panel. The 32-bit sums hold for up to 2^18 cut pairs a tile.
KERNEL(32) apply_digits(i64 count, Tiles tiles, TilePairs pairs, Constant stored, const double* scale,
                        const double* reach, const u32* peaks, const u32* digits, const double* sums,
                        const float* x, i64 width, Constant panel, float* y) {
  if (warp_index() >= count) return;
  i64 tile = warp_index() / (width / PANEL), first_column = warp_index() % (width / PANEL) * PANEL;
  int g = lane_index() / 4, q = lane_index() % 4;

  int totals[2][GROUPS][4][4] = {};  // [row half][column group][plane][entry of C]
  for (i64 pair = pairs.cut_start[tile], stop = pairs.cut_stop[tile]; pair < stop; ++pair) {
    Packed<u32, 4> masks = operand_masks(tiles, tile, pairs, pair);
    u32 a[8];
#pragma unroll
    for (int i = 0; i < 8; ++i) a[i] = masks.at[i / 4 * 2 + i % 2] >> (q + 4 * (i / 2 % 2)) & 0x01010101u;
    const u32* operands = digits + (pairs.cut[pair] * width + first_column) * 32 + 4 * lane_index();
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

  double full = sum_full_tiles(pairs, tile, sums + first_column + lane_index() % PANEL, width);
#pragma unroll
  for (int half = 0; half < 2; ++half)
#pragma unroll
    for (int group = 0; group < GROUPS; ++group)
#pragma unroll
      for (int entry = 0; entry < 4; ++entry) {
        int v = 8 * group + 2 * q + entry % 2;
        i64 cut = 0, row = tile * 32 + 4 * g + 2 * half + entry / 2, at = row * width + first_column + v;
#pragma unroll
        for (int plane = 0; plane < 4; ++plane) cut += totals[half][group][plane][entry] * (1ll << 8 * plane);
        double total = cut + __shfl_sync(ALL_LANES, full, v);
        if (row >= tiles.n) continue;
        int exponent = fixed_exponent(peaks[first_column + v]);
        y[at] = ldexp(reach[row] * to_fixed(x[at], scale[row], exponent) - scale[row] * total, -exponent);
      }
}
