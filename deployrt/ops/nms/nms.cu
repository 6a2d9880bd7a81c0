// Hard and matrix NMS with no limit on candidates; reference.py defines the result.
// The kernels run in this file's order, with blockIdx.z as the image. Every list has room for
// every candidate, so none can overflow. The structs mirror the formats in cuda.py.

#include "ranking.cu"

enum Method { kHard, kMatrix, kNone };

struct Mapping {  // From the head's coordinates to the image's.
  float offset_y, offset_x, scale_y, scale_x;
  int height, width;  // To clip to, or 0.
};

struct Job {
  const Element *boxes, *scores, *objectness;
  const Mapping* mappings;
  int* counters;      // Per image: entrants of each class, survivors, and whether NaN was seen.
  Key* entrants;      // [image][class][anchors]
  Key* survivors;     // [image][classes * anchors]
  float* worst_ious;  // Like entrants. Matrix NMS only.
  int* results;       // Per image: count, NaN seen, then all corners, all scores, all labels.
  int anchors, classes, result_words, collected, centred;
  int box_image, box_anchor, box_coordinate, score_image, score_class, score_anchor;  // Strides.
  int method, nms_top_k, keep_top_k, background, multi_label, group_by_class, gaussian;
  float score_threshold, iou_threshold, eta, post_threshold, sigma, extra_pixel;
};

struct __align__(16) Box {
  float x1, y1, x2, y2;
};

__device__ inline int* counters_of(const Job& job) {
  return job.counters + blockIdx.z * (job.classes + 2);
}

__device__ inline long long list_start(const Job& job, int label) {
  return ((long long)blockIdx.z * job.classes + label) * job.anchors;
}

__device__ inline int at_most(int limit, int count) { return limit < 0 ? count : min(limit, count); }

__device__ inline Box load_box(const Job& job, unsigned anchor) {
  const Element* at = job.boxes + (long long)blockIdx.z * job.box_image + anchor * job.box_anchor;
  float a = to_float(at[0]), b = to_float(at[job.box_coordinate]);
  float c = to_float(at[2 * job.box_coordinate]), d = to_float(at[3 * job.box_coordinate]);
  if (job.centred) return Box{a - c * 0.5f, b - d * 0.5f, a + c * 0.5f, b + d * 0.5f};
  return Box{a, b, c, d};
}

__device__ inline Box box_of(const Job& job, int label, Key key) {
  return load_box(job, index_of(key) - label * job.anchors);
}

__device__ inline float area(const Box& box, float extra) {
  if (box.x2 < box.x1 || box.y2 < box.y1) return 0;
  return (box.x2 - box.x1 + extra) * (box.y2 - box.y1 + extra);
}

// `no_area` stands for 0 / 0.
__device__ inline float iou(const Box& a, const Box& b, float extra, float no_area) {
  if (!(a.x1 <= b.x2 && b.x1 <= a.x2 && a.y1 <= b.y2 && b.y1 <= a.y2)) return 0;
  float common = (fminf(a.x2, b.x2) - fmaxf(a.x1, b.x1) + extra) *
                 (fminf(a.y2, b.y2) - fmaxf(a.y1, b.y1) + extra);
  float either = area(a, extra) + area(b, extra) - common;
  return common == 0 && either == 0 ? no_area : common / either;
}

__device__ inline bool passes(const Job& job, int label, float score) {
  if (score != score) atomicOr(counters_of(job) + job.classes + 1, 1);
  return score > job.score_threshold && label != job.background;
}

__device__ inline bool enters(const Job& job, int label, int anchor, float* score) {
  long long at = (long long)blockIdx.z * job.score_image + anchor * job.score_anchor;
  float objectness = job.objectness ? to_float(job.objectness[at]) : 1;
  *score = to_float(job.scores[at + label * job.score_class]) * objectness;
  return passes(job, label, *score) && (!job.objectness || objectness > job.score_threshold);
}

__device__ inline void enter(const Job& job, int label, int anchor, float score) {
  int place = atomicAdd(counters_of(job) + label, 1);
  job.entrants[list_start(job, label) + place] = make_key(score, label * job.anchors + anchor);
}

// Puts each score above the threshold on its class's list, where gather_class does not.
KERNEL(256) collect(const Job* __restrict__ shared_job) {
  const Job job = *shared_job;
  int first = blockIdx.x * blockDim.x + threadIdx.x, step = gridDim.x * blockDim.x;
  float score;
  if (job.multi_label) {
    for (int i = first; i < job.classes * job.anchors; i += step) {
      int anchor = i / job.classes, label = i - anchor * job.classes;
      if (enters(job, label, anchor, &score)) enter(job, label, anchor, score);
    }
    return;
  }
  for (int anchor = first; anchor < job.anchors; anchor += step) {
    int best = -1;
    float best_score = 0;
    for (int label = 0; label < job.classes; ++label) {
      if (enters(job, label, anchor, &score) && (best < 0 || score > best_score)) {
        best = label;
        best_score = score;
      }
    }
    if (best >= 0) enter(job, best, anchor, best_score);
  }
}

// Where a class's scores lie together, its own block lists them and shares no counter.
__device__ inline int gather_class(const Job& job, int label, Key* list) {
  __shared__ int entered;
  if (threadIdx.x == 0) entered = 0;
  __syncthreads();
  const int kAtOnce = 8;  // Reads that are in flight together.
  for (int first = threadIdx.x; first < job.anchors; first += kAtOnce * blockDim.x) {
    float scores[kAtOnce];
    const Element* row = job.scores + (long long)blockIdx.z * job.score_image + label * job.score_class;
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) {
      scores[i] = to_float(row[min(first + i * (int)blockDim.x, job.anchors - 1)]);
    }
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) {
      int anchor = first + i * blockDim.x;
      if (anchor < job.anchors && passes(job, label, scores[i])) {
        list[atomicAdd(&entered, 1)] = make_key(scores[i], label * job.anchors + anchor);
      }
    }
  }
  __syncthreads();
  if (threadIdx.x == 0) counters_of(job)[label] = entered;
  return entered;
}

const int kTile = 64, kPage = 1024, kSharedKept = 512;

__device__ inline Key bits_of(const unsigned* halves) { return (Key)halves[1] << 32 | halves[0]; }

// Moves the keys that hard NMS keeps to the front, and counts them. A tile of candidates is
// compared with the kept boxes and with itself in parallel; one thread then settles the tile.
__device__ inline int keep_greedily(const Job& job, int label, Key* keys, int count) {
  __shared__ Box page[kPage], kept_boxes[kSharedKept];
  __shared__ unsigned beaten[2], beats[kTile][2];
  __shared__ Key winners;
  const float infinity = __uint_as_float(0x7f800000u);
  int member = threadIdx.x % kTile, slice = threadIdx.x / kTile, slices = blockDim.x / kTile;
  int tile = job.eta < 1 ? 1 : kTile;  // With eta, every kept box changes the limit.
  int kept = 0, room = at_most(job.keep_top_k, count);
  float limit = job.iou_threshold;

  for (int start = 0; start < count && kept < room; start += tile) {
    if (start % kPage == 0) {
      for (int i = threadIdx.x; i < min(kPage, count - start); i += blockDim.x) {
        page[i] = box_of(job, label, keys[start + i]);
      }
    }
    if (slice == 0) beats[member][0] = beats[member][1] = 0;
    if (threadIdx.x < 2) beaten[threadIdx.x] = 0;
    __syncthreads();

    int size = min(tile, count - start);
    const Box* boxes = page + start % kPage;
    Key key = 0;
    if (member < size) {
      key = keys[start + member];
      Box mine = boxes[member];
      unsigned bit = 1u << member % 32;
      for (int k = slice; k < kept; k += slices) {
        Box other = k < kSharedKept ? kept_boxes[k] : box_of(job, label, keys[k]);
        if (iou(mine, other, job.extra_pixel, infinity) > limit) {
          atomicOr(&beaten[member / 32], bit);
          break;
        }
      }
      for (int other = slice; other < member; other += slices) {
        if (iou(mine, boxes[other], job.extra_pixel, infinity) > limit) {
          atomicOr(&beats[other][member / 32], bit);
        }
      }
    }
    __syncthreads();

    if (threadIdx.x == 0) {
      Key open = ~bits_of(beaten) & ~(Key)0 >> (64 - size), won = 0;
      for (int total = kept; open && total < room; ++total) {
        int next = __ffsll(open) - 1;
        won |= (Key)1 << next;
        open &= (open - 1) & ~bits_of(beats[next]);
      }
      winners = won;
    }
    __syncthreads();

    Key won = winners;
    if (slice == 0 && won >> member & 1) {
      int place = kept + __popcll(won & (((Key)1 << member) - 1));
      keys[place] = key;
      if (place < kSharedKept) kept_boxes[place] = boxes[member];
    }
    kept += __popcll(won);
    if (won && job.eta < 1 && limit > 0.5f) limit *= job.eta;
    __syncthreads();
  }
  return kept;
}

// One block per class. Ranks its list, and unless matrix NMS follows, passes on its survivors.
KERNEL(1024) suppress(const Job* __restrict__ shared_job) {
  __shared__ int first_place;
  const Job job = *shared_job;
  int label = blockIdx.x;
  Key* list = job.entrants + list_start(job, label);
  int entered = job.collected ? counters_of(job)[label] : gather_class(job, label, list);
  int count = at_most(job.nms_top_k, entered);
  if (job.method == kNone) count = at_most(job.keep_top_k, count);
  if (count == 0) return;
  Key* keys = best_first(list, entered, count);
  if (job.method == kMatrix) {
    for (int i = threadIdx.x; i < count; i += blockDim.x) list[i] = keys[i];
    return;
  }
  if (job.method == kHard) count = keep_greedily(job, label, keys, count);
  if (threadIdx.x == 0) first_place = atomicAdd(counters_of(job) + job.classes, count);
  __syncthreads();
  Key* survivors = job.survivors + list_start(job, 0) + first_place;
  for (int i = threadIdx.x; i < count; i += blockDim.x) survivors[i] = keys[i];
}

const int kMatrixThreads = 256, kRows = 32, kSlices = kMatrixThreads / kRows;

// Folds each box's IoUs with the better boxes of its class into one value, kRows boxes at a time.
// The first pass finds its largest IoU. The second finds its decay, which needs the others' first.
template <bool kDecay>
__device__ inline void fold_ious(const Job& job) {
  __shared__ Box better[kMatrixThreads];
  __shared__ float their_worst[kMatrixThreads], partial[kSlices][kRows];
  const float nan = __uint_as_float(0x7fc00000u);
  int label = blockIdx.y, count = at_most(job.nms_top_k, counters_of(job)[label]);
  const Key* keys = job.entrants + list_start(job, label);
  float* worst_ious = job.worst_ious + list_start(job, label);
  int member = threadIdx.x % kRows, slice = threadIdx.x / kRows;

  for (int start = blockIdx.x * kRows; start < count; start += gridDim.x * kRows) {
    int row = start + member, end = min(start + kRows, count);
    Key key = keys[min(row, count - 1)];
    Box mine = box_of(job, label, key);
    float folded = kDecay && !job.gaussian ? 1 : 0;
    for (int first = 0; first < end; first += kMatrixThreads) {
      if (first + threadIdx.x < end) {
        better[threadIdx.x] = box_of(job, label, keys[first + threadIdx.x]);
        if (kDecay) their_worst[threadIdx.x] = worst_ious[first + threadIdx.x];
      }
      __syncthreads();
      for (int i = slice; i < min(kMatrixThreads, min(row, end) - first); i += kSlices) {
        float overlap = iou(mine, better[i], job.extra_pixel, nan);
        if (!kDecay) {
          folded = fmaxf(folded, overlap);
          continue;
        }
        float theirs = their_worst[i];
        if (job.gaussian) {
          folded = fminf(folded, (theirs * theirs - overlap * overlap) * job.sigma);
        } else if (overlap != 0 || theirs > 1) {  // Otherwise the ratio is at least 1.
          folded = fminf(folded, (1 - overlap) / (1 - theirs));
        }
      }
      __syncthreads();
    }
    partial[slice][member] = folded;
    __syncthreads();
    if (slice != 0 || row >= count) continue;
    for (int other = 1; other < kSlices; ++other) {
      float value = partial[other][member];
      folded = kDecay ? fminf(folded, value) : fmaxf(folded, value);
    }
    if (!kDecay) {
      worst_ious[row] = folded;
      continue;
    }
    float score = score_of(key) * (job.gaussian ? (float)exp((double)folded) : folded);
    if (score > job.post_threshold) {
      int place = atomicAdd(counters_of(job) + job.classes, 1);
      job.survivors[list_start(job, 0) + place] = make_key(score, index_of(key));
    }
  }
}

KERNEL(kMatrixThreads) find_worst_ious(const Job* __restrict__ job) { fold_ious<false>(Job(*job)); }

KERNEL(kMatrixThreads) decay(const Job* __restrict__ job) { fold_ious<true>(Job(*job)); }

// Puts ranked keys in order of class, and within a class by rank. In between, a key is a number
// with the digits (reversed class, score, reversed anchor).
__device__ inline void group_by_class(const Job& job, Key* keys, int count) {
  unsigned anchors = job.anchors, last_label = job.classes - 1;
  for (int i = threadIdx.x; i < count; i += blockDim.x) {
    unsigned label = index_of(keys[i]) / anchors, anchor = index_of(keys[i]) % anchors;
    keys[i] = ((Key)(last_label - label) << 32 | keys[i] >> 32) * anchors + (anchors - 1 - anchor);
  }
  __syncthreads();
  sort_falling(keys, count);
  for (int i = threadIdx.x; i < count; i += blockDim.x) {
    Key upper = keys[i] / anchors;
    unsigned label = last_label - (unsigned)(upper >> 32);
    keys[i] = upper << 32 | ~(label * anchors + anchors - 1 - (unsigned)(keys[i] - upper * anchors));
  }
}

__device__ inline float to_image(float value, float offset, float scale, int size) {
  value = (value - offset) / scale;
  return !size ? value : value < 0 ? 0 : value > size ? size : value;
}

// One block per image. Writes out the best survivors, and zeroes the counters for the next run.
KERNEL(1024) finish(const Job* __restrict__ shared_job) {
  const Job job = *shared_job;
  int* counters = counters_of(job);
  int survived = counters[job.classes], count = at_most(job.keep_top_k, survived);
  int* result = job.results + (long long)blockIdx.z * job.result_words;
  if (threadIdx.x == 0) {
    result[0] = count;
    result[1] = counters[job.classes + 1];
  }
  __syncthreads();
  for (int i = threadIdx.x; i < job.classes + 2; i += blockDim.x) counters[i] = 0;
  if (count == 0) return;

  Key* keys = best_first(job.survivors + list_start(job, 0), survived, count);
  if (job.group_by_class) group_by_class(job, keys, count);
  const Mapping map = job.mappings[blockIdx.z];
  float* corners = (float*)(result + 2);
  for (int i = threadIdx.x; i < count; i += blockDim.x) {
    int label = index_of(keys[i]) / job.anchors;
    Box box = box_of(job, label, keys[i]);
    corners[4 * i] = to_image(box.x1, map.offset_x, map.scale_x, map.width);
    corners[4 * i + 1] = to_image(box.y1, map.offset_y, map.scale_y, map.height);
    corners[4 * i + 2] = to_image(box.x2, map.offset_x, map.scale_x, map.width);
    corners[4 * i + 3] = to_image(box.y2, map.offset_y, map.scale_y, map.height);
    corners[4 * count + i] = score_of(keys[i]);
    result[2 + 5 * count + i] = label;
  }
}
