// Listing each class's scores above the threshold, and counting them by score.

const int kReads = 16;  // In flight together. Each alone would wait out the memory's latency.

__device__ inline bool passes(const Job& job, int label, float score) {
  if (score != score) atomicOr(&tally_of(job).saw_nan, 1);
  return score > job.score_threshold && label != job.background;
}

__device__ inline void enter(const Job& job, int label, int anchor, float score) {
  Key key = make_key(score, label * job.anchors + anchor);
  int list = job.agnostic ? 0 : label;
  job.entrants[list_start(job, list) + atomicAdd(&list_size(job, list), 1)] = key;
  atomicAdd(&tally_of(job).entrant_scores[bin_of(key)], 1);
}

// For any layout: a thread per anchor, and with multi_label per kReads classes of it.
KERNEL(64) list_by_anchor(const Job* __restrict__ shared_job) {
  const Job job = *shared_job;
  int anchor = blockIdx.x * blockDim.x + threadIdx.x, best = -1;
  if (anchor >= job.anchors) return;
  long long at = (long long)blockIdx.z * job.score_image + anchor * job.score_anchor;
  float objectness = job.objectness ? to_float(job.objectness[at]) : 1, best_score = 0;
  bool is_object = !job.objectness || objectness > job.score_threshold;
  if (job.labelled) is_object = first_extra(job, anchor) >= 0;  // Filler has the label -1.
  for (int first = blockIdx.y * kReads; first < job.classes; first += gridDim.y * kReads) {
    float scores[kReads];
#pragma unroll
    for (int i = 0; i < kReads; ++i) {
      scores[i] = to_float(job.scores[at + min(first + i, job.classes - 1) * job.score_class]);
    }
#pragma unroll
    for (int i = 0; i < kReads; ++i) {
      int label = first + i;
      float score = scores[i] * objectness;
      if (label >= job.classes || !passes(job, label, score) || !is_object) continue;
      if (job.multi_label) {
        enter(job, label, anchor, score);
      } else if (best < 0 || score > best_score) {
        best = label;
        best_score = score;
      }
    }
  }
  if (best >= 0) enter(job, best, anchor, best_score);
}

// Where a class's scores lie together, its own block lists them and shares no counter.
KERNEL(kBins) list_by_class(const Job* __restrict__ shared_job) {
  __shared__ int entered, histogram[kBins];
  const Job job = *shared_job;
  int label = blockIdx.x;
  const Element* row = job.scores + (long long)blockIdx.z * job.score_image + label * job.score_class;
  Key* list = job.entrants + list_start(job, label);
  histogram[threadIdx.x] = 0;
  if (threadIdx.x == 0) entered = 0;
  __syncthreads();
  for (int first = threadIdx.x; first < job.anchors; first += kReads * kBins) {
    float scores[kReads];
#pragma unroll
    for (int i = 0; i < kReads; ++i) scores[i] = to_float(row[min(first + i * kBins, job.anchors - 1)]);
#pragma unroll
    for (int i = 0; i < kReads; ++i) {
      int anchor = first + i * kBins;
      if (anchor >= job.anchors || !passes(job, label, scores[i])) continue;
      Key key = make_key(scores[i], label * job.anchors + anchor);
      list[atomicAdd(&entered, 1)] = key;
      atomicAdd(&histogram[bin_of(key)], 1);
    }
  }
  __syncthreads();
  if (threadIdx.x == 0) list_size(job, label) = entered;
  if (int count = histogram[threadIdx.x]) atomicAdd(&tally_of(job).entrant_scores[threadIdx.x], count);
}
