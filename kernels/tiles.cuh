// Edges within a pair of tiles. A warp owns a row tile and a lane one of its rows.
#pragma once
#include "common.cuh"

// From the lane's row to eight consecutive columns: squared distances, squared radii, and bit j
// set where column j is joined.
struct Octet { Real distance[8], radius[8]; u32 joined; };

INLINE u32 valid_bits(const Tiles& tiles, i64 tile) {
  i64 size = tiles.n - 32 * tile;
  return size >= 32 ? ALL_LANES : (1u << size) - 1;
}

// `shrink` scales the squared radii.
INLINE Octet measure_octet(const Tiles& rows, i64 row_tile, const Tiles& columns, i64 column_tile, int first,
                           Real shrink = 1) {
  Octet octet = {};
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

INLINE u32 measure_mask(const Tiles& rows, i64 row_tile, const Tiles& columns, i64 column_tile,
                        Real shrink = 1) {
  u32 mask = 0;
#pragma unroll 1
  for (int first = 0; first < 32; first += 8)
    mask |= measure_octet(rows, row_tile, columns, column_tile, first, shrink).joined << first;
  return mask;
}

// The lane's mask in cut pair `pair`.
INLINE u32 pair_mask(const Tiles& rows, i64 row_tile, const Tiles& columns, const TilePairs& pairs, i64 pair) {
  if (pair < pairs.stored) return pairs.masks[pair * 32 + lane_index()];
  return measure_mask(rows, row_tile, columns, pairs.cut[pair]);
}

template <typename T>
INLINE Packed<T, 8> weigh_octet(const Weighting& weighting, const Octet& octet) {
  Packed<T, 8> weights;
#pragma unroll
  for (int j = 0; j < 8; ++j)
    weights.at[j] = octet.joined >> j & 1 ? edge_weight<T>(weighting, octet.distance[j], octet.radius[j]) : 0;
  return weights;
}

// Sums one column of sums[tile][stride] over the full tiles of `row_tile`. Lanes that are PANEL
// apart must pass the same column.
INLINE double sum_full_tiles(const TilePairs& pairs, i64 row_tile, const double* column, i64 stride) {
  double total = 0;
  for (i64 at = pairs.full_start[row_tile] + lane_index() / PANEL; at < pairs.full_start[row_tile + 1];
       at += 32 / PANEL)
    total += column[pairs.full[at] * stride];
  return warp_sum(total, PANEL);
}
