// Ranking candidates within one block. Every thread of the block must make each call.

typedef unsigned long long Key;  // The score above, the inverted index below: larger is better.

const int kSharedKeys = 2048, kFewKeys = 512;

__device__ inline Key make_key(float score, unsigned index) {
  unsigned bits = __float_as_uint(score + 0.f);  // The sum turns -0 into 0.
  return (Key)(bits >> 31 ? ~bits : bits | 0x80000000u) << 32 | ~index;
}

__device__ inline float score_of(Key key) {
  unsigned bits = (unsigned)(key >> 32);
  return __uint_as_float(bits >> 31 ? bits & 0x7fffffffu : ~bits);
}

__device__ inline unsigned index_of(Key key) { return ~(unsigned)key; }

// Each of a few distinct keys finds its place by counting the better ones: no long chain of steps.
__device__ inline void sort_by_counting(Key* keys, int count) {
  __shared__ int places[kFewKeys];
  int mine = threadIdx.x % count, slice = threadIdx.x / count, slices = blockDim.x / count;
  Key key = keys[mine];
  if (slice == 0) places[mine] = 0;
  __syncthreads();
  if (slice < slices) {
    int better = 0;
#pragma unroll 8
    for (int other = slice; other < count; other += slices) better += keys[other] > key;
    if (better) atomicAdd(&places[mine], better);
  }
  __syncthreads();
  if (slice == 0) keys[places[mine]] = key;
  __syncthreads();
}

// A bitonic sort whose every exchange points the same way, so that any count works unpadded.
__device__ inline void sort_falling(Key* keys, int count) {
  if (count < 2) return;
  if (count <= kFewKeys) return sort_by_counting(keys, count);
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

// Counts of keys by score: 64 bins for each halving from 1 down. The outer bins take the rest.
const int kBins = 1024, kBinShift = 49, kFirstBin = 0x5fc0 - (kBins - 1);

__device__ inline int bin_of(Key key) {
  return min(max((int)(key >> kBinShift) - kFirstBin, 0), kBins - 1);
}

__device__ inline Key lowest_key_of(int bin) {
  return bin ? (Key)(bin + kFirstBin) << kBinShift : 0;
}

struct Boundary {
  int bin, above, through;  // The counts above the bin, and with it.
};

// The bin in which a count from the top reaches `wanted`, or zeros. It needs kBins threads.
__device__ inline Boundary find_boundary(const int* histogram, int bins, int wanted) {
  __shared__ __align__(16) int counts[kBins];
  __shared__ __align__(16) int groups[32];
  __shared__ Boundary found;
  __syncthreads();
  int bin = threadIdx.x, mine = bin < bins ? histogram[bin] : 0;
  counts[bin] = mine;
  if (bin == 0) found = Boundary{0, 0, 0};
  __syncthreads();
  if (bin < 32) {
    int sum = 0;
    for (int i = 0; i < 32; ++i) sum += counts[32 * bin + (bin + i) % 32];  // A bank each.
    groups[bin] = sum;
  }
  __syncthreads();
  int group = bin / 32, above = 0;
  for (int other = 0; other < 32; ++other) above += other > group ? groups[other] : 0;
  if (above < wanted && above + groups[group] >= wanted) {
    for (int i = 0; i < 32; ++i) above += i > bin % 32 ? counts[32 * group + i] : 0;
    if (above < wanted && above + mine >= wanted) found = Boundary{bin, above, above + mine};
  }
  __syncthreads();
  return found;
}

// A key that at least `wanted` and at most kSharedKeys of the keys reach, found byte by byte.
// Keys are distinct, so the last byte always settles it.
__device__ inline Key find_cutoff(const Key* keys, int count, int wanted) {
  __shared__ int histogram[256];
  Key cutoff = 0, settled = 0;
  int above = 0;
  for (int shift = 56;; shift -= 8) {
    if (threadIdx.x < 256) histogram[threadIdx.x] = 0;
    __syncthreads();
    for_each_key(keys, count, [&](Key key) {
      if ((key & settled) == cutoff) atomicAdd(&histogram[key >> shift & 255], 1);
    });
    Boundary boundary = find_boundary(histogram, 256, wanted - above);
    cutoff |= (Key)boundary.bin << shift;
    settled |= (Key)255 << shift;
    if (above + boundary.through <= kSharedKeys) return cutoff;
    above += boundary.above;
  }
}

// Counts the keys that reach `floor`, and copies as many as fit.
__device__ inline int copy_from(Key floor, const Key* keys, int count, Key* copies) {
  __shared__ int reached;
  __syncthreads();
  if (threadIdx.x == 0) reached = 0;
  __syncthreads();
  for_each_key(keys, count, [&](Key key) {
    if (key < floor) return;
    int place = atomicAdd(&reached, 1);
    if (place < kSharedKeys) copies[place] = key;
  });
  __syncthreads();
  return reached;
}

struct Ranked {
  Key* keys;
  int count;
};

// Up to `wanted` of the keys that reach `floor`, in falling order. They are in shared memory
// where they fit. Otherwise all the keys are sorted where they lie, so there is no limit.
__device__ inline Ranked best_first(Key* keys, int count, int wanted, Key floor) {
  __shared__ Key copies[kSharedKeys];
  int reached = copy_from(floor, keys, count, copies);
  wanted = min(wanted, reached);
  if (wanted > kSharedKeys) {
    sort_falling(keys, count);
    return Ranked{keys, wanted};
  }
  if (reached > kSharedKeys) {
    reached = copy_from(find_cutoff(keys, count, wanted), keys, count, copies);
  }
  sort_falling(copies, reached);
  return Ranked{copies, wanted};
}
