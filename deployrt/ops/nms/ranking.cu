// Ranking candidates within one block. Every thread of the block must make each call.

typedef unsigned long long Key;  // The score above, the inverted index below: larger is better.

const int kSharedKeys = 2048;

__device__ inline Key make_key(float score, unsigned index) {
  unsigned bits = __float_as_uint(score + 0.f);  // The sum turns -0 into 0.
  return (Key)(bits >> 31 ? ~bits : bits | 0x80000000u) << 32 | ~index;
}

__device__ inline float score_of(Key key) {
  unsigned bits = (unsigned)(key >> 32);
  return __uint_as_float(bits >> 31 ? bits & 0x7fffffffu : ~bits);
}

__device__ inline unsigned index_of(Key key) { return ~(unsigned)key; }

// A bitonic sort whose every exchange points the same way, so that any count works unpadded.
__device__ inline void sort_falling(Key* keys, int count) {
  for (int run = 1; run < count; run *= 2) {
    for (int gap = run; gap > 0; gap /= 2) {
      int flip = gap == run ? 2 * run - 1 : gap;
      for (int pair = threadIdx.x;; pair += blockDim.x) {
        int low = 2 * pair - (pair & (gap - 1)), high = low ^ flip;
        if (low >= count) break;
        if (high >= count) continue;
        Key first = keys[low], second = keys[high];
        if (first < second) {
          keys[low] = second;
          keys[high] = first;
        }
      }
      // Up to a gap of 32, a warp's pairs lie within 64 keys that no other warp touches.
      bool last = gap == 1 && 2 * run >= count;
      if (gap > 32 || (gap == 1 && run >= 32) || last) {
        __syncthreads();
      } else {
        __syncwarp();
      }
    }
  }
}

// Visits this thread's share of the keys, with several reads in flight at once.
template <typename Visit>
__device__ inline void for_each_key(const Key* keys, int count, Visit visit) {
  const int kAtOnce = 8;
  for (int first = threadIdx.x; first < count; first += kAtOnce * blockDim.x) {
    Key read[kAtOnce];
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) read[i] = keys[min(first + i * (int)blockDim.x, count - 1)];
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) {
      if (first + i * blockDim.x < count) visit(read[i]);
    }
  }
}

// A key that at least `wanted` and at most kSharedKeys of the keys reach, found byte by byte.
// Keys are distinct, so the last byte always settles it.
__device__ inline Key find_cutoff(const Key* keys, int count, int wanted) {
  __shared__ __align__(16) int histogram[256];  // Aligned, so that no wider read straddles its end.
  __shared__ int boundary, above_boundary, through_boundary;
  Key cutoff = 0, settled = 0;
  int above = 0;
  for (int shift = 56;; shift -= 8) {
    for (int bin = threadIdx.x; bin < 256; bin += blockDim.x) histogram[bin] = 0;
    __syncthreads();
    for_each_key(keys, count, [&](Key key) {
      if ((key & settled) == cutoff) atomicAdd(&histogram[key >> shift & 255], 1);
    });
    __syncthreads();
    for (int bin = threadIdx.x; bin < 256; bin += blockDim.x) {
      if (!histogram[bin]) continue;
      int higher = above;
      for (int other = bin + 1; other < 256; ++other) higher += histogram[other];
      if (higher < wanted && higher + histogram[bin] >= wanted) {
        boundary = bin;
        above_boundary = higher;
        through_boundary = higher + histogram[bin];
      }
    }
    __syncthreads();
    cutoff |= (Key)boundary << shift;
    settled |= (Key)255 << shift;
    above = above_boundary;
    if (through_boundary <= kSharedKeys) return cutoff;
  }
}

// The best `wanted` keys in falling order, for 0 < wanted <= count. They are in shared memory
// where they fit. Otherwise all the keys are sorted where they lie, so there is no limit.
__device__ inline Key* best_first(Key* keys, int count, int wanted) {
  __shared__ Key gathered[kSharedKeys];
  __shared__ int filled;
  if (wanted > kSharedKeys) {
    sort_falling(keys, count);
    return keys;
  }
  if (count <= kSharedKeys) {
    for (int i = threadIdx.x; i < count; i += blockDim.x) gathered[i] = keys[i];
    __syncthreads();
  } else {
    if (threadIdx.x == 0) filled = 0;
    Key cutoff = find_cutoff(keys, count, wanted);
    for_each_key(keys, count, [&](Key key) {
      if (key >= cutoff) gathered[atomicAdd(&filled, 1)] = key;
    });
    __syncthreads();
    count = filled;
  }
  sort_falling(gathered, count);
  return gathered;
}
