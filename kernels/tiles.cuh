// Edges within a pair of tiles. A warp owns a row tile and a lane one of its rows.
#pragma once
#include "float_pairs.cuh"

#ifndef STORED
#define STORED 1  // whether every cut pair's mask is stored
#endif

// From the lane's row to eight consecutive columns: squared distances, squared radii, and bit j
// set where column j is joined.
template <typename T> struct Octet { T distance[8], radius[8]; u32 joined; };

// A tile past the last point holds ghosts, and is whole.
INLINE u32 valid_bits(const Tiles& tiles, i64 tile) {
  i64 size = tiles.n - 32 * tile;
  return size >= 32 || size <= 0 ? ALL_LANES : (1u << size) - 1;
}

// `shrink` scales the squared radii.
INLINE Octet<Real> measure_octet(const Tiles& rows, i64 row_tile, const Tiles& columns, i64 column_tile, int first,
                                 Real shrink = 1) {
  Octet<Real> octet = {};
  const Real* own = rows.coordinates + row_tile * rows.dim * 32 + lane_index();
  const Real* others = columns.coordinates + column_tile * rows.dim * 32 + first;
#pragma unroll 1
  for (int axis = 0; axis < (int)rows.dim; ++axis) {
    Real position = own[32 * axis];
    Packed<Real, 8> other = load<8>(others + 32 * axis);
#pragma unroll
    for (int j = 0; j < 8; ++j) octet.distance[j] = add_square(octet.distance[j], position - other.at[j]);
  }
  Real own_radius = rows.radii[row_tile * 32 + lane_index()];
  Packed<Real, 8> radii = load<8>(columns.radii + column_tile * 32 + first);
#pragma unroll
  for (int j = 0; j < 8; ++j) {
    octet.radius[j] = shrink * fmax(own_radius, radii.at[j]);
    if (octet.distance[j] <= octet.radius[j]) octet.joined |= 1u << j;
  }
  octet.joined &= valid_bits(columns, column_tile) >> first;
  return octet;
}

// The same edges, with lengths in float32. Only the ratio of a distance to its radius is meant.
INLINE auto estimate_octet(const Tiles& rows, i64 row_tile, const Tiles& columns, i64 column_tile, int first,
                           Real shrink = 1) {
  if constexpr (!HAS_DOUBLES) {
    return measure_octet(rows, row_tile, columns, column_tile, first, shrink);
  } else {
    Octet<float> octet = {};
    const float* own = rows.coordinate_floats + row_tile * rows.dim * 64 + lane_index();
    const float* others = columns.coordinate_floats + column_tile * rows.dim * 64 + first;
    float squared_norm = 0;
#pragma unroll 1
    for (int axis = 0; axis < (int)rows.dim; ++axis) {
      float high = own[64 * axis], low = own[64 * axis + 32];
      Packed<float, 8> highs = load<8>(others + 64 * axis), lows = load<8>(others + 64 * axis + 32);
      squared_norm = fmaf(high, high, squared_norm);
#pragma unroll
      for (int j = 0; j < 8; ++j) {
        float gap = gap_between(high, low, highs.at[j], lows.at[j]);
        octet.distance[j] = fmaf(gap, gap, octet.distance[j]);
      }
    }
    Doubt doubt(rows.dim, squared_norm);
    float own_radius = rows.radius_floats[row_tile * 64 + lane_index()];
    Packed<float, 8> radii = load<8>(columns.radius_floats + column_tile * 64 + first);
    u32 doubted = 0, valid = valid_bits(columns, column_tile) >> first;
#pragma unroll
    for (int j = 0; j < 8; ++j) {
      octet.radius[j] = (float)shrink * fmaxf(own_radius, radii.at[j]);
      if (octet.distance[j] <= octet.radius[j]) octet.joined |= 1u << j;
      if (doubt.covers(octet.distance[j], octet.radius[j])) doubted |= 1u << j;
    }
    octet.joined &= valid & ~doubted;
    for (doubted &= valid; doubted; doubted &= doubted - 1) {
      int place = __ffs(doubted) - 1;
      Verdict verdict = recheck(rows, row_tile * 32 + lane_index(), columns, column_tile * 32 + first + place, shrink);
      octet.joined |= (u32)verdict.is_joined << place;
#pragma unroll
      for (int j = 0; j < 8; ++j)  // a variable index would move the arrays out of the registers
        if (j == place) octet.distance[j] = verdict.share, octet.radius[j] = 1;
    }
    return octet;
  }
}

INLINE u32 measure_mask(const Tiles& rows, i64 row_tile, const Tiles& columns, i64 column_tile,
                        Real shrink = 1) {
  u32 mask = 0;
#pragma unroll 1
  for (int first = 0; first < 32; first += 8)
    mask |= estimate_octet(rows, row_tile, columns, column_tile, first, shrink).joined << first;
  return mask;
}

// The lane's mask in cut pair `pair`.
INLINE u32 pair_mask(const Tiles& rows, i64 row_tile, const Tiles& columns, const TilePairs& pairs, i64 pair) {
  if (pair < pairs.stored) return pairs.masks[pair * 32 + lane_index()];
  return measure_mask(rows, row_tile, columns, pairs.cut[pair]);
}

// The masks of rows 4 g to 4 g + 3, where g = lane / 4.
INLINE Packed<u32, 4> four_masks(const Tiles& tiles, i64 tile, const TilePairs& pairs, i64 pair) {
  int first_row = lane_index() / 4 * 4;
  if (STORED || pair < pairs.stored) return load<4>(pairs.masks + pair * 32 + first_row);
  u32 mask = measure_mask(tiles, tile, tiles, pairs.cut[pair]);
  Packed<u32, 4> masks;
#pragma unroll
  for (int r = 0; r < 4; ++r) masks.at[r] = __shfl_sync(ALL_LANES, mask, first_row + r);
  return masks;
}

template <typename T, typename Length>
INLINE Packed<T, 8> weigh_octet(const Weighting& weighting, const Octet<Length>& octet, u32 bits = ALL_LANES) {
  Packed<T, 8> weights;
  bits &= octet.joined;
#pragma unroll
  for (int j = 0; j < 8; ++j)
    weights.at[j] = bits >> j & 1 ? edge_weight<T>(weighting, octet.distance[j], octet.radius[j]) : 0;
  return weights;
}

// The weights from the lane's row to eight columns, of which only `bits` count. For the 0/1 kernel those must all
// be edges. A table may jump, so it needs exact lengths in any precision.
template <typename T>
INLINE Packed<T, 8> measure_weights(const Tiles& rows, i64 row_tile, const Tiles& columns, i64 column_tile, int first,
                                    const Weighting& weighting, u32 bits) {
  if (sizeof(T) < sizeof(Real) && weighting.kind == GAUSSIAN)
    return weigh_octet<T>(weighting, estimate_octet(rows, row_tile, columns, column_tile, first), bits);
  Octet<Real> octet = {{}, {}, ALL_LANES};
  if (weighting.kind != INDICATOR) octet = measure_octet(rows, row_tile, columns, column_tile, first);
  return weigh_octet<T>(weighting, octet, bits);
}

// The sum of K_ij scale_j from the lane's row to the columns `bits` of a tile, all of which are joined
// to it. `scale` may be missing. Weights are found in precision T, and with `as_ones` count 1 if positive.
template <typename T>
INLINE double sum_weights(const Tiles& tiles, i64 tile, i64 column_tile, const Weighting& weighting,
                          const double* scale, u32 bits, bool as_ones = false) {
  if (weighting.kind == INDICATOR && !scale) return __popc(bits);
  double total = 0;
#pragma unroll 1
  for (int first = 0; first < 32; first += 8) {
    Packed<T, 8> weights = measure_weights<T>(tiles, tile, tiles, column_tile, first, weighting, bits >> first);
#pragma unroll
    for (int j = 0; j < 8; ++j)
      if (weights.at[j] > 0) total += (as_ones ? 1 : weights.at[j]) * (scale ? scale[32 * column_tile + first + j] : 1);
  }
  return total;
}

// Sums one column of sums[tile][stride] over the full tiles of `row_tile`. Lanes that are WIDTH
// apart must pass the same column.
INLINE double sum_full_tiles(const TilePairs& pairs, i64 row_tile, const double* column, i64 stride) {
  double total = 0;
  for (i64 at = pairs.full_start[row_tile] + lane_index() / WIDTH; at < pairs.full_start[row_tile + 1];
       at += 32 / WIDTH)
    total += column[pairs.full[at] * stride];
  return warp_sum(total, WIDTH);
}
