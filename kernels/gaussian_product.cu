// The Laplacian of the Gaussian kernel times 16-bit search directions, on integer tensor cores.
#include "shorts.cuh"

#ifndef DIM
#define DIM 3
#endif
#ifndef ONE_RADIUS
#define ONE_RADIUS 1
#endif

// Adding 2^23 leaves the rounded weight in the float's two lowest bytes.
INLINE u32 rounded_weight(float weight) { return __float_as_uint(fmaf(weight, 65535.f, 8388608.f)); }

// As apply_shorts, but a lane computes the 32 weights of its own operands and rounds them to 16 bits.
// They are symmetric and their sums are exact, so nothing cancels. A column of ones gives the degrees.
// The 32-bit sums hold for up to 16,384 neighbours.
KERNEL(32) apply_gaussian(i64 count, Tiles tiles, TilePairs pairs, Constant dim, Constant one_radius,
                          const double* scale, const double* scaled_sums, const u32* peaks, const u32* digits,
                          const float* w, float* y) {
  i64 tile = warp_index();
  if (tile >= count) return;
  int lane = lane_index(), g = lane / 4, q = lane % 4;
  int totals[2][2][3][4] = {}, degrees[2][2][4] = {};  // [row half]([column group])[plane][entry of C]
  auto along = [&](i64 tile, int axis) { return floats_of(tiles.coordinates, tiles.coordinate_floats, tile * DIM + axis); };
  auto radii_of = [&](i64 tile) { return floats_of(tiles.radii, tiles.radius_floats, tile); };
  Packed<float, 4> own[DIM], own_low[DIM], own_radii = load<4>(radii_of(tile) + 4 * g);
  float rate = -1 / own_radii.at[0], squared_norms = 0;
#pragma unroll
  for (int axis = 0; axis < DIM; ++axis) {
    own[axis] = load<4>(along(tile, axis) + 4 * g);
    if (HAS_DOUBLES) own_low[axis] = load<4>(along(tile, axis) + 32 + 4 * g);
    for (int r = 0; r < 4; ++r) squared_norms += own[axis].at[r] * own[axis].at[r];
  }
  Doubt doubt(DIM, squared_norms);
  for (i64 pair = pairs.cut_start[tile], stop = pairs.cut_stop[tile]; pair < stop; ++pair) {
    i64 column = pairs.cut[pair];
    Packed<u32, 4> b0 = load<4>(digits + column * 256 + 4 * lane), b1 = load<4>(digits + column * 256 + 128 + 4 * lane);
    u32 a[2][8];
#pragma unroll
    for (int h = 0; h < 2; ++h) {
      u32 weights[4][4], doubted = 0;
#pragma unroll
      for (int b = 0; b < 4; ++b) {
        int place = 8 * b + 4 * h + q;
        float other[DIM], other_low[DIM], other_radius = ONE_RADIUS ? 0 : radii_of(column)[place];
#pragma unroll
        for (int axis = 0; axis < DIM; ++axis)
          other[axis] = along(column, axis)[place], other_low[axis] = HAS_DOUBLES ? along(column, axis)[32 + place] : 0;
#pragma unroll
        for (int r = 0; r < 4; ++r) {
          float distance = 0;
#pragma unroll
          for (int axis = 0; axis < DIM; ++axis)
            if (HAS_DOUBLES) {
              float gap = gap_between(own[axis].at[r], own_low[axis].at[r], other[axis], other_low[axis]);
              distance = fmaf(gap, gap, distance);
            } else {
              distance = axis ? add_square(distance, own[axis].at[r] - other[axis]) : square(own[0].at[r] - other[0]);
            }
          float radius = ONE_RADIUS ? own_radii.at[0] : fmaxf(own_radii.at[r], other_radius);
          float weight = __expf(ONE_RADIUS ? distance * rate : -quick_ratio(distance, radius));
          weights[r][b] = distance <= radius ? rounded_weight(weight) : 0;
          if (HAS_DOUBLES && doubt.covers(distance, radius)) doubted |= 1u << (4 * r + b);
        }
      }
      for (; doubted; doubted &= doubted - 1) {
        int at = __ffs(doubted) - 1;
        Verdict verdict = recheck(tiles, tile * 32 + 4 * g + at / 4, tiles, column * 32 + 8 * (at % 4) + 4 * h + q);
#pragma unroll
        for (int i = 0; i < 16; ++i)
          if (i == at) weights[i / 4][i % 4] = verdict.is_joined ? rounded_weight(__expf(-verdict.share)) : 0;
      }
#pragma unroll
      for (int r = 0; r < 4; ++r) {  // gathers the low bytes of four weights, and then their high bytes
        u32 first = __byte_perm(weights[r][0], weights[r][1], 0x5140), second = __byte_perm(weights[r][2], weights[r][3], 0x5140);
        a[0][r / 2 * 4 + 2 * h + r % 2] = __byte_perm(first, second, 0x5410);
        a[1][r / 2 * 4 + 2 * h + r % 2] = __byte_perm(first, second, 0x7632);
      }
    }
    u32 valid = valid_bits(tiles, column) >> q;  // the last tile's padding has no digits, and must have no degree
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      int half = i / 2, plane = i % 2;
      mma_unsigned(degrees[half][plane], a[plane] + 4 * half, valid & 0x01010101u, valid >> 4 & 0x01010101u);
#pragma unroll
      for (int group = 0; group < 2; ++group) {
        mma_unsigned(totals[half][group][plane], a[plane] + 4 * half, b0.at[2 * group], b1.at[2 * group]);
        mma_signed(totals[half][group][plane + 1], a[plane] + 4 * half, b0.at[2 * group + 1], b1.at[2 * group + 1]);
      }
    }
  }
#pragma unroll
  for (int i = 0; i < 16; ++i) {
    int half = i / 8, group = i / 4 % 2, entry = i % 4, column = 8 * group + 2 * q + entry % 2;
    int exponent = short_exponent(peaks[column]);
    i64 row = tile * 32 + 4 * g + 2 * half + entry / 2, at = row * 16 + column, total = 0;
    if (row >= tiles.n) continue;
    for (int plane = 0; plane < 3; ++plane) total += totals[half][group][plane][entry] * (1ll << 8 * plane);
    i64 degree = degrees[half][0][entry] + 256ll * degrees[half][1][entry];
    if (scale) y[at] = scaled_image(w[at], scale[row], scaled_sums[row], total * (1.0 / 65535), exponent);
    else y[at] = (degree * (int)(w[at] * power_of_two(exponent)) - total) * (1.f / 65535) * power_of_two(-exponent);
  }
}
