// The Laplacian of the 0/1 kernel times 16-bit search directions. The sums are exact integers.
#include "shorts.cuh"

// A thread owns a column of x in every few rows, and raises peaks[column] to the largest |scale * x|
// there. The bits of non-negative floats sort as integers. `scale` may be missing.
KERNEL(1) column_peaks(i64 count, const float* x, const double* scale, i64 n, u32* peaks) {
  if (thread_index() >= count) return;
  i64 column = thread_index() % WIDTH;
  float peak = 0;
#pragma unroll 4
  for (i64 i = thread_index() / WIDTH; i < n; i += count / WIDTH)
    peak = fmax(peak, fabs((scale ? (float)scale[i] : 1.f) * x[i * WIDTH + column]));
  if (__float_as_uint(peak) > peaks[column]) atomicMax(peaks + column, __float_as_uint(peak));
}

// Rounds scale * w to 16 bits, and w with it in place, so that the product is exact for the direction
// that is really used. A warp owns a tile, and writes digits[tile][half][lane][column group][plane]
// and the tile's column sums.
KERNEL(32) pack_shorts(i64 count, float* w, const double* scale, const u32* peaks, i64 n, u32* digits, int* sums) {
  i64 tile = warp_index();
  if (tile >= count) return;
  Packed<u32, 4> planes[2] = {};
  float given[16], scales[8];
#pragma unroll
  for (int k = 0; k < 16; ++k) {
    i64 i = tile * 32 + 4 * (k % 8) + lane_index() % 4;
    given[k] = i < n ? w[i * 16 + 8 * (k / 8) + lane_index() / 4] : 0;
    if (k < 8) scales[k] = scale && i < n ? (float)scale[i] : 1.f;
  }
#pragma unroll
  for (int group = 0; group < 2; ++group) {
    int column = 8 * group + lane_index() / 4, exponent = short_exponent(peaks[column]), total = 0;
#pragma unroll
    for (int k = 0; k < 8; ++k) {
      i64 i = tile * 32 + 4 * k + lane_index() % 4;
      float rounded = rintf(given[8 * group + k] * scales[k] * power_of_two(exponent));
      float kept = rounded * power_of_two(-exponent);
      if (i < n) w[i * 16 + column] = scale ? kept / scales[k] : kept;
      total += (int)rounded;
#pragma unroll
      for (int plane = 0; plane < 2; ++plane)
        planes[k % 2].at[2 * group + plane] |= ((u32)(int)rounded >> 8 * plane & 255) << 8 * (k / 2);
    }
    for (int step = 2; step; step /= 2) total += __shfl_xor_sync(ALL_LANES, total, step);
    if (lane_index() % 4 == 0) sums[tile * 16 + column] = total;
  }
  for (int half = 0; half < 2; ++half) store(digits + ((2 * tile + half) * 32 + lane_index()) * 4, planes[half]);
}

// y = L w, with `scaled_sums` = K scale. A warp owns a row tile, and reads 32 column numbers at a time
// to break the chain of loads. The 32-bit sums hold for fewer than 65,536 neighbours.
KERNEL(32) apply_shorts(i64 count, Tiles tiles, TilePairs pairs, Constant stored, const double* scale,
                        const double* scaled_sums, const u32* peaks, const u32* digits, const int* sums,
                        const float* w, float* y) {
  i64 tile = warp_index();
  if (tile >= count) return;
  int lane = lane_index(), g = lane / 4, q = lane % 4;
  int totals[2][2][2][4] = {};  // [row half][column group][plane][entry of C]
  for (i64 first = pairs.cut_start[tile], stop = pairs.cut_stop[tile]; first < stop; first += 32) {
    int size = lesser(stop - first, 32ll), columns = pairs.cut[first + lesser(lane, size - 1)];
#pragma unroll 4
    for (int k = 0; k < size; ++k) {
      Packed<u32, 4> masks = four_masks(tiles, tile, pairs, first + k);
      const u32* operands = digits + __shfl_sync(ALL_LANES, columns, k) * 256ll + 4 * lane;
      Packed<u32, 4> b0 = load<4>(operands), b1 = load<4>(operands + 128);
      u32 a[8];
#pragma unroll
      for (int i = 0; i < 8; ++i) a[i] = masks.at[i / 4 * 2 + i % 2] >> (q + 4 * (i / 2 % 2)) & 0x01010101u;
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        mma_unsigned(totals[i / 2][i % 2][0], a + i / 2 * 4, b0.at[i % 2 * 2], b1.at[i % 2 * 2]);
        mma_signed(totals[i / 2][i % 2][1], a + i / 2 * 4, b0.at[i % 2 * 2 + 1], b1.at[i % 2 * 2 + 1]);
      }
    }
  }
  int full = 0;
#pragma unroll 4
  for (i64 at = pairs.full_start[tile] + lane / 16; at < pairs.full_start[tile + 1]; at += 2)
    full += sums[pairs.full[at] * 16ll + lane % 16];
  full = warp_sum(full, 16);
#pragma unroll
  for (int group = 0; group < 2; ++group) {
    int column = 8 * group + 2 * q, fulls[2], exponents[2];
    for (int v = 0; v < 2; ++v)
      fulls[v] = __shfl_sync(ALL_LANES, full, column + v), exponents[v] = short_exponent(peaks[column + v]);
#pragma unroll
    for (int r = 0; r < 4; ++r) {
      i64 row = tile * 32 + 4 * g + r;
      if (row >= tiles.n) continue;
      Packed<float, 2> own = load<2>(w + row * 16 + column);
      int degree = scaled_sums[row];
#pragma unroll
      for (int v = 0; v < 2; ++v) {
        int total = totals[r / 2][group][0][r % 2 * 2 + v] + 256 * totals[r / 2][group][1][r % 2 * 2 + v] + fulls[v];
        if (scale) own.at[v] = scaled_image(own.at[v], scale[row], scaled_sums[row], total, exponents[v]);
        else own.at[v] = (degree * (int)(own.at[v] * power_of_two(exponents[v])) - total) * power_of_two(-exponents[v]);
      }
      store(y + row * 16 + column, own);
    }
  }
}
