// A label map of each image's own size, written straight to pinned memory. The grid is fixed, so
// one recorded launch serves every size. LABEL_BYTES is 0 if the network gives scores.
#include "axis.cu"

struct Job {  // As in cuda.py.
  Axis rows, columns;
  unsigned* labels;  // Four to a word, with room for a last whole word.
  float* scores;     // Or null.
  int* trouble;      // Set for a score that is not finite, or a label that is no byte.
  int classes, softmax;
};

#if LABEL_BYTES
#if LABEL_BYTES == 1
typedef unsigned char Output;
#elif LABEL_BYTES == 4
typedef int Output;
#else
typedef long long Output;
#endif

__device__ inline unsigned label_at(const Job& job, const Output* cells, int y, int x, float*) {
  long long label = cells[job.rows.nearest(y) * job.columns.cells + job.columns.nearest(x)];
  if (label < 0 || label > 255) *job.trouble = 1;
  return (unsigned)label & 255;
}
#else
typedef Element Output;

__device__ inline float score_at(const Output* plane, int cells, Tap down, Tap across) {
  const Output *above = plane + down.before * cells, *below = plane + down.after * cells;
  return mix(mix(to_float(above[across.before]), to_float(above[across.after]), across.weight),
             mix(to_float(below[across.before]), to_float(below[across.after]), across.weight),
             down.weight);
}

__device__ inline unsigned label_at(const Job& job, const Output* planes, int y, int x,
                                    float* score) {
  const Tap down = job.rows.tap(y), across = job.columns.tap(x);
  const int cells = job.columns.cells, classes = job.classes;
  const long long plane = (long long)job.rows.cells * cells;
  const int lone = classes == 1;  // It holds the logits of class 1.
  float best = lone ? 0.f : -3.4e38f, zero = 0;
  unsigned label = 0;
#pragma unroll 4
  for (int c = 0; c < classes; ++c) {
    float value = score_at(planes + c * plane, cells, down, across);
    zero += value - value;
    if (value > best) best = value, label = c + lone;
  }
  if (zero != 0) *job.trouble = 1;
  *score = best;
  if (job.softmax) {
    float total = lone ? expf(-best) : 0.f;
    for (int c = 0; c < classes; ++c) {
      total += expf(score_at(planes + c * plane, cells, down, across) - best);
    }
    *score = 1 / total;
  }
  return label;
}
#endif

// A thread labels one pixel, so that a warp reads neighbouring cells. The block then writes its
// labels as whole words, since narrow writes cross the bus slowly.
KERNEL(256) label_maps(const Job* __restrict__ jobs, const Output* __restrict__ output) {
  __shared__ unsigned words[64];
  const Job job = jobs[blockIdx.y];
  output += (long long)blockIdx.y * job.classes * job.rows.cells * job.columns.cells;
  const unsigned width = job.columns.size, pixels = job.rows.size * width;
  for (unsigned start = blockIdx.x * 256; start < pixels; start += gridDim.x * 256) {
    const unsigned at = start + threadIdx.x;
    if (at < pixels) {
      float score = 0;
      ((unsigned char*)words)[threadIdx.x] = label_at(job, output, at / width, at % width, &score);
      if (job.scores) job.scores[at] = score;
    }
    __syncthreads();
    if (threadIdx.x < 64 && start + 4 * threadIdx.x < pixels) {
      job.labels[start / 4 + threadIdx.x] = words[threadIdx.x];
    }
    __syncthreads();
  }
}
