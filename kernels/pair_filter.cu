// Proposes pairs that may be edges, on half-precision tensor cores.
#include "mma.cuh"

#ifndef HELD
#define HELD 0
#endif

#ifdef __CUDA_ARCH__  // the tests' CPU emulation supplies its own
INLINE u32 round_to_half(float value) {
  unsigned short bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return bits;
}
#endif

// Lays points[n][dim] out for filter_pairs, with their two terms, and pads them to `count` rows whose
// terms never pass. A fragment has `octets` times 8 rows: 2 for the filter's rows and 1 for its columns.
// Four threads own a row, as in mma.cuh. Without `limits`, a row admits no pair itself.
KERNEL(4) pack_operands(i64 count, const float* points, const float* limits, i64 n, i64 dim, i64 steps,
                        i64 octets, u32* packed, float* terms) {
  i64 row = thread_index() / 4, fragment = row / 8 / octets, octet = row / 8 % octets;
  if (row >= count) return;
  float norm = 0;
  for (int half_step = 0; half_step < 2 * steps; ++half_step) {
    int axis = 8 * half_step + 2 * (lane_index() % 4);
    float even = row < n && axis < dim ? points[row * dim + axis] : 0;
    float odd = row < n && axis + 1 < dim ? points[row * dim + axis + 1] : 0;
    norm += even * even + odd * odd;
    i64 registers = ((fragment * steps + half_step / 2) * 32 + lane_index()) * 2 * octets;
    packed[registers + half_step % 2 * octets + octet] = round_to_half(even) | round_to_half(odd) << 16;
  }
  norm += __shfl_xor_sync(ALL_LANES, norm, 1);
  norm += __shfl_xor_sync(ALL_LANES, norm, 2);
  if (lane_index() % 4) return;
  terms[2 * row] = row < n ? -norm / 2 : -1e30f;
  terms[2 * row + 1] = row < n && limits ? -norm / 2 + limits[row] / 2 : -1e30f;
}

// Appends row << 32 | column to `keys` wherever the rough squared distance is within the row's or
// the column's limit, and counts them all in `found`, those past `capacity` too. Each row and column
// has two terms: -|x|^2 / 2, and that plus half its limit. A pair passes if its score is not negative.
//
// Operands come packed for mma_half, in `steps` runs of 16 dimensions:
//   rows[n_rows / 16][steps][lane][4], with n_rows a multiple of 64;
//   columns[n_columns / 8][steps][lane][2], with n_columns a multiple of 32.
// A warp owns 64 rows and one of `slices` ranges of columns. HELD is `steps` where the rows fit in
// registers, and 0 where they are read again for every 32 columns.
KERNEL(32) filter_pairs(i64 count, const u32* rows, const float* row_terms, const u32* columns,
                        const float* column_terms, i64 n_columns, i64 slices, i64 steps, Constant held,
                        i64 capacity, u64* found, i64* keys) {
  if (warp_index() >= count) return;
  if (HELD) steps = HELD;
  i64 first_row = warp_index() % (count / slices) * 64, slice = warp_index() / (count / slices);
  int g = lane_index() / 4, q = lane_index() % 4;
  const u32* own = rows + first_row * steps * 8 + 4 * lane_index();

  Packed<u32, 4> held_rows[4][HELD ? HELD : 1];
  Packed<float, 2> own_terms[8];
#pragma unroll
  for (int i = 0; i < 4 * HELD; ++i) held_rows[i % 4][i / 4] = load<4>(own + (i % 4 * steps + i / 4) * 128);
#pragma unroll
  for (int r = 0; r < 8; ++r) own_terms[r] = load<2>(row_terms + 2 * (first_row + 8 * r + g));

  i64 stop = n_columns / 32 * (slice + 1) / slices * 32;
  for (i64 first_column = n_columns / 32 * slice / slices * 32; first_column < stop; first_column += 32) {
    float scores[4][4][4];  // [16 rows][8 columns][entry of C]
#pragma unroll
    for (int c = 0; c < 4; ++c) {
      Packed<float, 4> terms = load<4>(column_terms + 2 * (first_column + 8 * c + 2 * q));
#pragma unroll
      for (int i = 0; i < 16; ++i)
        scores[i / 4][c][i % 4] = fmaxf(own_terms[i / 2].at[1] + terms.at[i % 2 * 2],
                                        own_terms[i / 2].at[0] + terms.at[i % 2 * 2 + 1]);
    }
    const u32* others = columns + first_column * steps * 8 + 2 * lane_index();
#pragma unroll 4
    for (int step = 0; step < steps; ++step) {
      Packed<u32, 2> b[4];
#pragma unroll
      for (int c = 0; c < 4; ++c) b[c] = load<2>(others + (c * steps + step) * 64);
#pragma unroll
      for (int r = 0; r < 4; ++r) {
        Packed<u32, 4> a = HELD ? held_rows[r][HELD ? step : 0] : load<4>(own + (r * steps + step) * 128);
#pragma unroll
        for (int c = 0; c < 4; ++c) mma_half(scores[r][c], a.at, b[c].at[0], b[c].at[1]);
      }
    }

    u32 signs = ALL_LANES;
#pragma unroll
    for (int i = 0; i < 64; ++i) signs &= __float_as_uint(scores[i / 16][i / 4 % 4][i % 4]);
    if (signs >> 31) continue;
    u64 hits = 0;
#pragma unroll
    for (int i = 0; i < 64; ++i) hits |= (u64)(scores[i / 16][i / 4 % 4][i % 4] >= 0) << i;
    for (i64 at = atomicAdd(found, (u64)__popcll(hits)); hits && at < capacity; hits &= hits - 1) {
      int i = __ffsll(hits) - 1;
      i64 row = first_row + 16 * (i / 16) + 8 * (i / 2 % 2) + g;
      keys[at++] = row << 32 | (first_column + 8 * (i / 4 % 4) + 2 * q + i % 2);
    }
  }
}
