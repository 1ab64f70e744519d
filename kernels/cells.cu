// Voronoi cells of a curve or a surface, each in its own point's unfolded tangent plane.
//
// Row r of `lists` has the neighbours of point rows[r] and their squared distances. A point's reach is the
// squared radius of the neighbours that fix its plane. `rank` is 1 on a curve and 2 on a surface.
// lapeig_gpu/backends/cells.py declares the same constants, and says what they mean.
#include "common.cuh"

#define PLANE_STEPS 4
#define CENTRING 0.9
#define ROBUSTNESS 20.0
#define STEEP_LEAST 0.1
#define STEEP_SLOPE 20.0
#define STEEP_MOST 0.75
#define LOW 0.02
#define BENDING 0.5
#define CORNER_LIMIT 0.64
#define MOST_WEIGHT 1e3
#define FAR 1e30

enum { CLOSED, UNSURE, OPEN };

// One of a thread's vectors in the ambient space. Threads interleave theirs, so that accesses coalesce.
struct Vector {
  double* first;
  i64 stride;
  INLINE double& operator[](i64 axis) const { return first[axis * stride]; }
};

INLINE double dot(Vector a, Vector b, i64 dim) {
  double sum = 0;
  for (i64 axis = 0; axis < dim; ++axis) sum += a[axis] * b[axis];
  return sum;
}

// out = the unit vector along the part of `in` that is square to `other`, or 0 if there is next to none.
INLINE void orthonormalize(Vector in, Vector other, i64 dim, Vector out) {
  double whole = dot(in, in, dim), along = dot(in, other, dim), rest = whole - along * along;
  double scale = rest > 1e-12 * whole ? 1 / sqrt(rest) : 0;
  for (i64 axis = 0; axis < dim; ++axis) out[axis] = scale * (in[axis] - along * other[axis]);
}

// A thread owns `span` rows. It writes each neighbour's place to chart[entry][2], which is (0, 0) for
// one on another sheet, and each plane's breadth and tilt. frames: scratch of [5][dim][count].
KERNEL(1) chart_neighbors(i64 count, i64 span, const Real* points, i64 dim, i64 rank, const int* rows, Csr lists,
                          const Real* reaches, double* frames, double* chart, double* breadths, double* tilts) {
  i64 item = thread_index();
  if (item >= count) return;
  auto vector = [&](int slot) { return Vector{frames + slot * dim * count + item, count}; };
  Vector first = vector(0), second = vector(1), next_first = vector(2), next_second = vector(3), mean = vector(4);

  for (i64 row = item * span; row < lesser((item + 1) * span, lists.n_rows); ++row) {
    i64 begin = lists.indptr[row], end = lists.indptr[row + 1];
    double reach = reaches[rows[row]], x, y;
    auto offset = [&](i64 at, i64 axis) {
      return (double)(points[lists.indices[at] * dim + axis] - points[rows[row] * dim + axis]);
    };
    auto project = [&](i64 at) {
      x = y = 0;
      for (i64 axis = 0; axis < dim; ++axis) x += offset(at, axis) * first[axis], y += offset(at, axis) * second[axis];
    };
    auto use_axes = [&] {
      for (i64 axis = 0; axis < dim; ++axis) second[axis] = 0;
      orthonormalize(next_first, second, dim, first);
      orthonormalize(next_second, first, dim, second);
    };
    auto clear = [&](Vector each) { for (i64 axis = 0; axis < dim; ++axis) each[axis] = 0; };

    // Start from a near neighbour, and another across it. They are surely on this sheet.
    clear(first), clear(second), clear(next_first), clear(next_second);
    for (int side = 0; side < rank; ++side) {
      double best = -1;
      for (i64 at = begin; at < end; ++at) {
        double square = lists.data[at];
        if (square <= 0 || square > reach) continue;
        project(at);
        double score = (square - x * x) / ((square + LOW * reach) * (square + LOW * reach));
        if (score <= best) continue;
        best = score;
        for (i64 axis = 0; axis < dim; ++axis) vector(2 + side)[axis] = offset(at, axis);
      }
      use_axes();
    }

    // Subspace iteration on the covariance of the directions. Far and steep ones count for less, and so do
    // very near ones, which the least noise turns.
    double tilt = 0, breadth = 0;
    for (int step = 0; step < PLANE_STEPS; ++step) {
      double total = 0, sum_x = 0, sum_y = 0, xx = 0, xy = 0, yy = 0;
      clear(next_first), clear(next_second), clear(mean);
      for (i64 at = begin; at < end; ++at) {
        double square = lists.data[at];
        if (square <= 0 || square > reach) continue;
        project(at);
        double inverse = 1 / sqrt(square), taper = 1 - square / reach;
        x *= inverse, y *= inverse;
        double weight = (taper * taper + 1e-3) * square;
        weight /= (square + LOW * reach) * (1 + ROBUSTNESS * (1 - x * x - y * y));
        total += weight, sum_x += weight * x, sum_y += weight * y;
        xx += weight * x * x, xy += weight * x * y, yy += weight * y * y;
        for (i64 axis = 0; axis < dim; ++axis) {
          double term = weight * inverse * offset(at, axis);
          next_first[axis] += x * term, next_second[axis] += y * term, mean[axis] += term;
        }
      }
      if (total == 0) break;
      for (i64 axis = 0; axis < dim; ++axis) {
        next_first[axis] -= CENTRING * sum_x / total * mean[axis];
        next_second[axis] -= CENTRING * sum_y / total * mean[axis];
      }
      use_axes();
      tilt = 1 - (xx + yy) / total, breadth = 4 * (xx * yy - xy * xy) / ((xx + yy) * (xx + yy));
    }
    tilts[row] = tilt, breadths[row] = breadth;

    // Unfold: a neighbour keeps its bearing, and gets its distance along the surface.
    double steep = lesser(STEEP_MOST, STEEP_LEAST + STEEP_SLOPE * tilt);
    for (i64 at = begin; at < end; ++at) {
      project(at);
      double square = lists.data[at], flat = x * x + y * y, height = square - flat;
      bool is_off = flat <= 0 || square <= 0 || (height > steep * square && height > LOW * reach);
      double scale = is_off ? 0 : sqrt((square + BENDING * height) / flat);
      chart[2 * at] = scale * x, chart[2 * at + 1] = scale * y;
    }
  }
}

// A thread owns a row. For each neighbour it writes the side that their cells share over their distance,
// and that weight times the squared distance. Unless `keeps_all`, only a CLOSED cell gets weights.
KERNEL(1) clip_cells(i64 count, i64 rank, const int* rows, Csr lists, const Real* reaches, const double* chart,
                     i64 keeps_all, double* weights, double* moments, int* states) {
  i64 row = thread_index();
  if (row >= count) return;
  i64 begin = lists.indptr[row], end = lists.indptr[row + 1];
  int own = rows[row], state = CLOSED, sides = 0;
  for (i64 at = begin; at < end; ++at) {
    double x = chart[2 * at], y = chart[2 * at + 1], square = x * x + y * y;
    // The bisector is (x, y) / 2 + t (-y, x). Every other neighbour bounds t on one side.
    double low = -FAR, high = square > 0 ? FAR : -FAR;
    int low_owner = own, high_owner = own;
    for (i64 other = begin; other < end && low < high; ++other) {
      if (other == at) continue;
      double u = chart[2 * other], v = chart[2 * other + 1];
      double cross = x * v - y * u, room = (u * (u - x) + v * (v - y)) / 2;
      if (cross == 0 && room < 0) high = low;
      if (cross == 0 || room >= (cross > 0 ? high : low) * cross) continue;
      if (cross > 0) high = room / cross, high_owner = lists.indices[other];
      else low = room / cross, low_owner = lists.indices[other];
    }
    // A corner that is beyond all three points' reach marks an open edge, where the side ends at t = 0.
    auto corner = [&](double t, int owner) {
      double distance = square * (0.25 + t * t);
      double reach = greater(greater(reaches[own], reaches[owner]), reaches[lists.indices[at]]);
      if (4 * distance > reaches[own]) state = greater(state, (int)UNSURE);
      if (distance <= CORNER_LIMIT * reach) return t;
      state = OPEN;
      return 0.0;
    };
    double weight = 0;
    if (low < high) {
      ++sides;
      if (rank == 1) weight = 1 / sqrt(square);
      else weight = lesser(greater(corner(high, high_owner) - corner(low, low_owner), 0.0), MOST_WEIGHT);
    }
    weights[at] = weight, moments[at] = weight * square;
  }
  states[row] = state = sides > rank ? state : OPEN;
  if (state != CLOSED && !keeps_all)
    for (i64 at = begin; at < end; ++at) weights[at] = 0;
}
