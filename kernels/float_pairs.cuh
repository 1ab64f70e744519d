// Distances between float64 points in float32 arithmetic, which a consumer GPU does 64 times as fast.
//
// Each coordinate x is also stored as two floats, high + low, within 2^-48 |x|. A gap is taken between the
// highs and between the lows, so with u = 2^-24 a distance D from the point p is off by at most
// 2.1 u D + 6 u^2 |p|. Its square is then off by less than 2 (dim + 16) u D^2 + 2^-66 |p|^2, which leaves room for
// rounding the radius. A pair that close to the radius is in doubt, and is measured again in float64.
#pragma once
#include "common.cuh"

constexpr bool HAS_DOUBLES = sizeof(Real) == 8;

// The floats of the `run`-th 32 values. Those of doubles are 32 highs, and then 32 lows.
INLINE const float* floats_of(const Real* values, const float* floats, i64 run) {
  return HAS_DOUBLES ? floats + 64 * run : reinterpret_cast<const float*>(values) + 32 * run;
}

// Exactly antisymmetric, so that weights are symmetric.
INLINE float gap_between(float high, float low, float other_high, float other_low) {
  return (high - other_high) + (low - other_low);
}

struct Doubt {
  float relative, absolute;

  // The last term is for underflow.
  INLINE Doubt(int dim, float squared_norm) : relative((dim + 16) * 0x1p-23f), absolute(0x1p-66f * squared_norm + 1e-30f) {}

  // Of a squared distance and radius. Whatever overflowed is in doubt too.
  INLINE bool covers(float distance, float radius) const { return !(fabsf(distance - radius) > fmaf(radius, relative, absolute)); }
};

// From the `row`-th point of `rows` to the `column`-th of `columns`, as every device computes it.
INLINE Real exact_distance(const Tiles& rows, i64 row, const Tiles& columns, i64 column) {
  const Real* own = rows.coordinates + row / 32 * rows.dim * 32 + row % 32;
  const Real* other = columns.coordinates + column / 32 * rows.dim * 32 + column % 32;
  Real distance = 0;
#pragma unroll 1
  for (int axis = 0; axis < (int)rows.dim; ++axis) distance = add_square(distance, own[32 * axis] - other[32 * axis]);
  return distance;
}

struct Verdict { bool is_joined; float share; };  // the squared distance as a share of the squared radius

// `shrink` scales the squared radius.
INLINE Verdict recheck(const Tiles& rows, i64 row, const Tiles& columns, i64 column, Real shrink = 1) {
  Real distance = exact_distance(rows, row, columns, column), radius = shrink * fmax(rows.radii[row], columns.radii[column]);
  return {distance <= radius, (float)(distance / radius)};
}
