// The likeliest class of each step of a recogniser, so that two numbers a step are downloaded in
// place of thousands. A block takes a step. Of equal scores the lower class wins, as on the CPU.

#define THREADS 128

// NaN beats everything, so that it reaches the host, which reports it.
__device__ inline bool beats(float score, int label, float other, int other_label) {
  return score > other || score != score || (score == other && label < other_label);
}

// `best` gets a class and its score for each step, both as floats.
KERNEL(THREADS) best_class(const Element* scores, float* best, const int* classes) {
  __shared__ float top[THREADS];
  __shared__ int top_label[THREADS];
  const int count = *classes, own = threadIdx.x;
  const Element* row = scores + (long long)blockIdx.x * count;
  float score = to_float(row[0]);
  int label = 0;
  for (int at = own; at < count; at += THREADS) {
    const float other = to_float(row[at]);
    if (beats(other, at, score, label)) score = other, label = at;
  }
  top[own] = score, top_label[own] = label;
  for (int half = THREADS / 2; half > 0; half /= 2) {
    __syncthreads();
    if (own < half && beats(top[own + half], top_label[own + half], top[own], top_label[own])) {
      top[own] = top[own + half], top_label[own] = top_label[own + half];
    }
  }
  if (own == 0) best[2 * blockIdx.x] = (float)top_label[0], best[2 * blockIdx.x + 1] = top[0];
}
