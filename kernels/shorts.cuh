// Search directions as 16-bit fixed point in two byte planes, for the integer tensor cores.
//
// The order of rows and columns inside a product is free, and is chosen to suit the masks:
//   row 8 * r + g of A is row 4 * g + r of the tile;
//   byte b of a lane's half h of K is column 8 * b + 4 * h + q of the tile.
#pragma once
#include "mma.cuh"
#include "tiles.cuh"

// The power of two that brings a column's peak, given as the bits of a float, into [2^13, 2^14).
INLINE int short_exponent(u32 peak) { return lesser(140 - (int)(peak >> 23), 120); }
INLINE float power_of_two(int exponent) { return __uint_as_float((u32)(127 + exponent) << 23); }

// (L w)_i where the points have a scale, from the sum over the neighbours of the packed scale * w.
INLINE float scaled_image(float own, double scale, double scaled_sum, double total, int exponent) {
  return (scaled_sum * rint(own * scale * power_of_two(exponent)) - scale * total) * power_of_two(-exponent);
}
