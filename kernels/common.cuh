// Types and warp helpers for every kernel.
//
// A kernel is declared KERNEL(threads): its first argument counts work items, and `threads`
// consecutive threads own one item. Blocks have 128 threads. The launcher reads these
// declarations, checks each argument against them, and defines from the arguments:
//   REAL   the type of points and squared distances
//   VALUE  the type of vectors and matrix entries
//   NUMBER the type of an array that may also hold integers
//   and each `Constant` parameter under its name in capitals.
// Other scalars are i64 or double.
#pragma once
#ifndef REAL
#define REAL float
#endif
#ifndef VALUE
#define VALUE float
#endif
#ifndef NUMBER
#define NUMBER double
#endif
#ifndef WIDTH
#define WIDTH 16
#endif
static_assert(WIDTH == 16, "only the CPU's twins take narrower panels");

typedef REAL Real;
typedef VALUE Value;
typedef int Constant;
typedef unsigned int u32;
typedef long long i64;
typedef unsigned long long u64;
typedef NUMBER Number;

#define WARPS_PER_BLOCK 4
#define KERNEL(threads) extern "C" __global__ void __launch_bounds__(32 * WARPS_PER_BLOCK)
#define INLINE __device__ __forceinline__
#define ALL_LANES 0xffffffffu

// The records of lapeig_gpu/backends/records.py. Every field takes eight bytes.
struct Csr { i64* indptr; int* indices; Value* data; i64 n_rows; i64 n_columns; };
struct Tiles {
  const Real* coordinates; const Real* lows; const Real* highs;
  const Real* radii; const Real* least_radii; const Real* greatest_radii;
  i64 n; i64 dim; const float* coordinate_floats; const float* radius_floats;
};
struct TilePairs {
  i64* cut_start; i64* cut_stop; int* cut; u32* masks; i64 stored; i64* full_start; int* full;
};
struct Weighting { i64 kind; const double* table; i64 steps; };
struct Pieces { i64* start; int* tile; u32* bits; int* aggregate; };
struct Jacobi { const Value* diagonal; const Value* steps; };
struct RowSharing { i64 split; const i64* segment_start; const int* segment_row; i64 segment_length; Value* sums; };

enum { INDICATOR, GAUSSIAN, TABLE };

// N consecutive values that move in 16-byte loads where they fill one.
template <typename T, int N>
struct alignas(sizeof(T) * N < 16 ? sizeof(T) * N : 16) Packed { T at[N]; };

typedef Packed<Value, 4> Four;

template <int N, typename T>
INLINE Packed<T, N> load(const T* from) { return *reinterpret_cast<const Packed<T, N>*>(from); }

template <int N, typename T>
INLINE void store(T* to, const Packed<T, N>& value) { *reinterpret_cast<Packed<T, N>*>(to) = value; }

// A host array passed by value, so that each entry is a constant operand.
template <int N> struct Floats { float at[N]; };

template <typename T> INLINE T lesser(T a, T b) { return b < a ? b : a; }
template <typename T> INLINE T greater(T a, T b) { return a < b ? b : a; }

INLINE i64 thread_index() { return blockIdx.x * (i64)blockDim.x + threadIdx.x; }
INLINE i64 warp_index() { return thread_index() / 32; }
INLINE int lane_index() { return threadIdx.x % 32; }
INLINE int lanes_before(u32 ballot) { return __popc(ballot & ((1u << lane_index()) - 1)); }

// Sums over the lanes that are a multiple of `stride` apart, in a fixed order.
template <typename T>
INLINE T warp_sum(T value, int stride = 1) {
  for (int step = 16; step >= stride; step /= 2) value += __shfl_xor_sync(ALL_LANES, value, step);
  return value;
}

template <typename T>
INLINE T warp_min(T value) {
  for (int step = 16; step; step /= 2) value = lesser(value, __shfl_xor_sync(ALL_LANES, value, step));
  return value;
}

template <typename T>
INLINE T warp_max(T value) { return -warp_min(-value); }

// Calls visit(row, is_shared) for each thread's row. A long row would hold up the launch, so all the lanes of the
// warp visit it together.
template <typename Visit>
INLINE void visit_rows(i64 count, const i64* indptr, Visit visit) {
  i64 row = thread_index();
  bool is_long = row < count && indptr[row + 1] - indptr[row] > 128;
  if (row < count && !is_long) visit(row, false);
  for (u32 pending = __ballot_sync(ALL_LANES, is_long); pending; pending &= pending - 1)
    visit(row - lane_index() + __ffs(pending) - 1, true);
}

// One term of a squared distance. The product is rounded before the sum, as on every other device.
INLINE float square(float gap) { return __fmul_rn(gap, gap); }
INLINE double square(double gap) { return __dmul_rn(gap, gap); }
INLINE float add_square(float sum, float gap) { return __fadd_rn(sum, square(gap)); }
INLINE double add_square(double sum, double gap) { return __dadd_rn(sum, square(gap)); }

INLINE float quick_ratio(float a, float b) { return __fdividef(a, b); }
INLINE double quick_ratio(double a, double b) { return a / b; }
INLINE float quick_exp(float x) { return __expf(x); }
INLINE double quick_exp(double x) { return exp(x); }

// The weight of an edge, from its squared length and squared radius.
template <typename T, typename Length>
INLINE T edge_weight(const Weighting& weighting, Length distance, Length radius) {
  if (weighting.kind == INDICATOR) return 1;
  if (weighting.kind == GAUSSIAN) return quick_exp(-quick_ratio((T)distance, (T)radius));
  double t = sqrt((double)distance / radius), support = weighting.table[weighting.steps + 2];
  if (t > support) return 0;
  double position = t / support * weighting.steps;
  int step = (int)position;
  return weighting.table[step] + (position - step) * (weighting.table[step + 1] - weighting.table[step]);
}
