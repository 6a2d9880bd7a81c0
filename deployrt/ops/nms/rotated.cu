// NMS of rotated boxes, where any better box suppresses, even one that is suppressed itself.

const int kTurnedThreads = 256, kTurnedRows = 32, kTurnedSlices = kTurnedThreads / kTurnedRows;

__device__ inline Gaussian gaussian_at(const Job& job, int list, Key key) {
  unsigned anchor = anchor_of(job, list, key);
  Box box = load_box(job, anchor);
  return gaussian_of(box.x1, box.y1, box.x2, box.y2, first_extra(job, anchor));
}

// Compares kTurnedRows boxes of a ranked list at a time with all the better ones.
KERNEL(kTurnedThreads) suppress_rotated(const Job* __restrict__ shared_job) {
  __shared__ Gaussian better[kTurnedThreads];
  __shared__ int beaten[kTurnedRows];
  const Job job = *shared_job;
  int list = blockIdx.y, count = at_most(job.nms_top_k, list_size(job, list));
  const Key* keys = job.entrants + list_start(job, list);
  int member = threadIdx.x % kTurnedRows, slice = threadIdx.x / kTurnedRows;
  float limit = distance_limit(job.iou_threshold);

  for (int start = blockIdx.x * kTurnedRows; start < count; start += gridDim.x * kTurnedRows) {
    int row = start + member, end = min(start + kTurnedRows, count);
    Key key = keys[min(row, count - 1)];
    Gaussian mine = gaussian_at(job, list, key);
    if (slice == 0) beaten[member] = 0;
    for (int first = 0; first < end; first += kTurnedThreads) {
      int other = first + threadIdx.x;
      if (other < end) better[threadIdx.x] = gaussian_at(job, list, keys[other]);
      __syncthreads();
      for (int i = slice; i < min(kTurnedThreads, min(row, end) - first); i += kTurnedSlices) {
        if (are_close(mine, better[i], limit)) {
          atomicOr(&beaten[member], 1);
          break;
        }
      }
      __syncthreads();
    }
    if (slice == 0 && row < count && !beaten[member]) {
      survive(job, atomicAdd(&tally_of(job).survivors, 1), key);
    }
  }
}
