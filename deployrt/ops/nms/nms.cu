// Hard, matrix and rotated NMS with no limit on candidates; reference.py defines the result.
// The kernels run in the order of cuda.py's launches, with blockIdx.z as the image. Every list has
// room for every candidate, so none can overflow.
//
// A candidate is affected by better ones alone. So if a shortlist of the best leaves keep_top_k
// survivors that outrank all the rest, they are the result. If not, the host runs it all again.

#include "ranking.cu"
#include "job.cu"
#include "entrants.cu"
#include "gaussian.cuh"
#include "rotated.cu"

const int kTile = 64, kPage = 1024, kSharedKept = 512;

__device__ inline Key bits_of(const unsigned* halves) { return (Key)halves[1] << 32 | halves[0]; }

// Moves the keys that hard NMS keeps to the front, and counts them. A tile of candidates is
// compared with the kept boxes and with itself in parallel; one thread then settles the tile.
__device__ inline int keep_greedily(const Job& job, int label, Key* keys, int count) {
  __shared__ Box page[kPage], kept_boxes[kSharedKept];
  __shared__ unsigned beaten[2], beating[2], beats[kTile][2];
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
    if (threadIdx.x < 2) beaten[threadIdx.x] = beating[threadIdx.x] = 0;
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
          atomicOr(&beating[other / 32], 1u << other % 32);
        }
      }
    }
    __syncthreads();

    if (threadIdx.x == 0) {
      Key open = ~bits_of(beaten) & ~(Key)0 >> (64 - size);
      for (Key pending = open & bits_of(beating); pending; pending &= (pending - 1) & open) {
        open &= ~bits_of(beats[__ffsll(pending) - 1]);
      }
      winners = open;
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
  return min(kept, room);
}

// One block per class. Ranks its list, and unless another kernel compares it, passes on its survivors.
KERNEL(kBins) suppress(const Job* __restrict__ shared_job) {
  __shared__ int first_place;
  const Job job = *shared_job;
  Tally& tally = tally_of(job);
  int label = blockIdx.x, entered = list_size(job, label);
  if (entered == 0) return;
  int floor_bin = find_boundary(tally.entrant_scores, kBins, job.shortlist).bin;
  if (threadIdx.x == 0 && floor_bin) atomicOr(&tally.floor_bin, floor_bin);  // All blocks agree.
  int wanted = at_most(job.nms_top_k, entered);
  if (job.method == kNone) wanted = at_most(job.keep_top_k, wanted);
  if (wanted == 0) return;
  Key* list = job.entrants + list_start(job, label);
  Ranked ranked = best_first(list, entered, wanted, lowest_key_of(floor_bin));
  int count = ranked.count;
  if (job.method == kMatrix || job.method == kRotated) {
    for (int i = threadIdx.x; i < count; i += blockDim.x) list[i] = ranked.keys[i];
    if (threadIdx.x == 0) list_size(job, label) = count;
    return;
  }
  if (count == 0) return;
  if (job.method == kHard) count = keep_greedily(job, label, ranked.keys, count);
  if (threadIdx.x == 0) first_place = atomicAdd(&tally.survivors, count);
  __syncthreads();
  for (int i = threadIdx.x; i < count; i += blockDim.x) survive(job, first_place + i, ranked.keys[i]);
}

const int kMatrixThreads = 256, kRows = 32, kSlices = kMatrixThreads / kRows;

// Folds each box's IoUs with the better boxes of its class into one value, kRows boxes at a time.
// The first pass finds its largest IoU. The second finds its decay, which needs the others' first.
template <bool kDecay>
__device__ inline void fold_ious(const Job& job) {
  __shared__ Box better[kMatrixThreads];
  __shared__ float their_worst[kMatrixThreads], partial[kSlices][kRows];
  const float nan = __uint_as_float(0x7fc00000u);
  int label = blockIdx.y, count = at_most(job.nms_top_k, list_size(job, label));
  Key floor = lowest_key_of(tally_of(job).floor_bin);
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
    Key decayed = make_key(score, index_of(key));
    if (score > job.post_threshold && decayed >= floor) {
      survive(job, atomicAdd(&tally_of(job).survivors, 1), decayed);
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

struct __align__(16) Header {
  int count, saw_nan, shortlist_ran_out, unused;
};

const int kHeaderWords = 4, kRowWords = 6;

// One block per image. Writes out the best survivors, and zeroes the counts for the next run.
KERNEL(kBins) finish(const Job* __restrict__ shared_job) {
  const Job job = *shared_job;
  Tally& tally = tally_of(job);
  int survived = tally.survivors, count = at_most(job.keep_top_k, survived);
  int* result = job.results + (long long)blockIdx.z * job.result_words;
  int* copy = job.on_device + (long long)blockIdx.z * job.device_words;
  if (threadIdx.x == 0) {
    *(Header*)result = Header{count, tally.saw_nan, tally.floor_bin && count < job.keep_top_k, 0};
    if (job.followed) copy[0] = count;
  }
  Key floor = lowest_key_of(find_boundary(tally.survivor_scores, kBins, count).bin);
  for (int i = threadIdx.x; i < sizeof(Tally) / sizeof(int); i += blockDim.x) ((int*)&tally)[i] = 0;
  for (int i = threadIdx.x; i < job.classes; i += blockDim.x) list_size(job, i) = 0;
  if (count == 0) return;

  Key* keys = best_first(job.survivors + list_start(job, 0), survived, count, floor).keys;
  if (job.group_by_class) group_by_class(job, keys, count);
  const Mapping map = job.mappings[blockIdx.z];
  bool fits = kHeaderWords + kRowWords * count <= job.result_words;
  for (int i = threadIdx.x; i < count; i += blockDim.x) {
    int label = index_of(keys[i]) / job.anchors;
    int anchor = index_of(keys[i]) - label * job.anchors;
    if (job.labelled) label = __float_as_uint(first_extra(job, anchor));
    Box box = load_box(job, anchor);
    box = Box{to_image(box.x1, map.offset_x, map.scale_x, map.width),
              to_image(box.y1, map.offset_y, map.scale_y, map.height),
              to_image(box.x2, map.offset_x, map.scale_x, map.width),
              to_image(box.y2, map.offset_y, map.scale_y, map.height)};
    auto write = [&](int* rows) {
      ((Box*)rows)[i] = box;
      ((float*)rows)[4 * count + i] = score_of(keys[i]);
      rows[5 * count + i] = label;
    };
    if (fits) write(result + kHeaderWords);
    if (fits && !job.followed) continue;
    write(copy + kHeaderWords);
    copy[kHeaderWords + kRowWords * count + i] = anchor;
  }
}
