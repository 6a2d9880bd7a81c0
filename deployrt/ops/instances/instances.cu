// What the kept rows carry, written to host memory. blockIdx.z is the image. points.py and
// masks.py define the results, and the structs mirror the formats in cuda.py.
// What does not fit is left out: the host then makes room, and runs the kernel again.

#include "taps.cuh"

struct Place {  // Of one image.
  float offset_y, offset_x, scale_y, scale_x;
  int height, width;  // To clip points to, or 0.
  Axis down, across;
};

struct Room {
  unsigned* words;  // [image][size]
  long long size;
};

struct Job {
  const int* kept;  // [image][kept_words], as nms.cu's `finish` leaves it.
  const Element *boxes, *extras, *planes;
  const Room* room;
  const Place* places;
  unsigned char* filled;       // [image][kept_words]: 1 for a mask with a pixel. 0 between batches.
  unsigned long long* totals;  // [image][2], on the host: the masks' words, and the empty masks.
  int kept_words, image_stride, anchor_stride, column_stride;
  int parts, size;  // Points and the values of each, or planes and nothing.
};

struct Kept {
  int count;
  const float* boxes;
  const int* anchors;
};

__device__ inline Kept kept_of(const Job& job) {
  const int* header = job.kept + (long long)blockIdx.z * job.kept_words;
  return Kept{header[0], (const float*)(header + 4), header + 4 + 6 * header[0]};
}

__device__ inline float value_at(const Job& job, const Element* first, int anchor, int column) {
  long long row = (long long)blockIdx.z * job.image_stride + anchor * job.anchor_stride;
  return to_float(first[row + column * job.column_stride]);
}

const int kThreads = 256;

// Every value of every row, `each` to a row, is one thread's.
template <typename Value>
__device__ inline void write_rows(const Job& job, int each, Value value) {
  const Kept kept = kept_of(job);
  const Room room = *job.room;
  long long total = (long long)kept.count * each;
  if (total > room.size) return;
  float* out = (float*)room.words + blockIdx.z * room.size;
  for (long long i = blockIdx.x * kThreads + threadIdx.x; i < total; i += gridDim.x * kThreads) {
    out[i] = value(kept.anchors[i / each], (int)(i % each));
  }
}

KERNEL(kThreads) keypoints(const Job* __restrict__ shared_job) {
  const Job job = *shared_job;
  const Place place = job.places[blockIdx.z];
  write_rows(job, 3 * job.parts, [&](int anchor, int i) -> float {
    int field = i % 3, limit = field ? place.height : place.width;
    if (field == job.size) return 1;
    float value = value_at(job, job.extras, anchor, i / 3 * job.size + field);
    if (field == 2) return value;
    value = field ? (value - place.offset_y) / place.scale_y : (value - place.offset_x) / place.scale_x;
    return !limit ? value : value < 0 ? 0 : value > limit ? limit : value;
  });
}

KERNEL(kThreads) rotated_corners(const Job* __restrict__ shared_job) {
  const Job job = *shared_job;
  const Place place = job.places[blockIdx.z];
  write_rows(job, 8, [&](int anchor, int i) -> float {
    int corner = i / 2, is_y = i % 2;
    float angle = value_at(job, job.extras, anchor, 0), c = cosf(angle), s = sinf(angle);
    float along = value_at(job, job.boxes, anchor, 2) / place.scale_x * (is_y ? s : c);
    float across = value_at(job, job.boxes, anchor, 3) / place.scale_y * (is_y ? c : -s);
    float centre = value_at(job, job.boxes, anchor, is_y);
    centre = is_y ? (centre - place.offset_y) / place.scale_y : (centre - place.offset_x) / place.scale_x;
    return centre + along * (corner < 2 ? 0.5f : -0.5f) + across * (corner % 3 ? -0.5f : 0.5f);
  });
}

struct Window {
  int left, top, width, height, pitch;  // The pitch is a row's bytes.
  long long words;
};

// Masks that are not mixed from prototypes are not cut to their boxes either.
__device__ inline Window window_of(const Job& job, const Place& place, const float* box) {
  int edges[4] = {0, 0, place.across.pixels, place.down.pixels};
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    float limit = i % 2 ? place.down.pixels : place.across.pixels;
    if (job.extras) edges[i] = (int)ceilf(fminf(fmaxf(box[i], 0), limit));
  }
  int width = max(edges[2] - edges[0], 0), height = max(edges[3] - edges[1], 0);
  int pitch = (width + 7) / 8;
  return Window{edges[0], edges[1], width, height, pitch, (long long)pitch * height / 4 + 1};
}

const int kSharedCells = 8192, kMostPlanes = 256;

// A block draws kThreads bytes of a mask at a time. It first mixes the cells that they need.
KERNEL(kThreads) masks(const Job* __restrict__ shared_job) {
  __shared__ float logits[kSharedCells], weights[kMostPlanes];
  __shared__ __align__(4) unsigned char drawn[kThreads];
  __shared__ unsigned long long start;  // The words of the masks before this one.
  const Job job = *shared_job;
  const Kept kept = kept_of(job);
  const Room room = *job.room;
  const Place place = job.places[blockIdx.z];
  const int plane = place.down.cells * place.across.cells, mixed = job.extras ? job.parts : 1;
  if (threadIdx.x == 0) start = 0;

  for (int row = blockIdx.y; row < kept.count; row += gridDim.y) {
    __syncthreads();
    int earlier = row - 1 - (int)threadIdx.x, anchor = kept.anchors[row];
    if (threadIdx.x < gridDim.y && earlier >= 0) {
      atomicAdd(&start, (unsigned long long)window_of(job, place, kept.boxes + 4 * earlier).words);
    }
    if (threadIdx.x < mixed) {
      weights[threadIdx.x] = job.extras ? value_at(job, job.extras, anchor, threadIdx.x) : 1;
    }
    __syncthreads();
    const Window window = window_of(job, place, kept.boxes + 4 * row);
    if ((long long)start + window.words > room.size) return;
    unsigned* out = room.words + blockIdx.z * room.size + start;
    const Element* planes =
        job.planes + ((long long)blockIdx.z * job.parts + (job.extras ? 0 : anchor)) * plane;
    auto mix = [&](int y, int x) {
      const Element* cell = planes + y * place.across.cells + x;
      float sum = 0;
#pragma unroll 16
      for (int i = 0; i < mixed; ++i) sum += weights[i] * to_float(cell[i * plane]);
      return sum;
    };
    const int bytes = window.pitch * window.height, pitch = max(window.pitch, 1);
    const int left = taps_of(place.across, window.left).cell[0];
    const int columns = taps_of(place.across, window.left + max(window.width - 1, 0)).cell[2] - left + 1;

    for (int first = blockIdx.x * kThreads; first < 4 * window.words; first += gridDim.x * kThreads) {
      int last = max(min(first + kThreads, bytes) - 1, first);
      int top = taps_of(place.down, window.top + first / pitch).cell[0];
      int cells = columns * (taps_of(place.down, window.top + last / pitch).cell[2] - top + 1);
      bool fit = cells <= kSharedCells;  // They do, unless the image is smaller than the planes.
      for (int i = threadIdx.x; fit && i < cells; i += kThreads) {
        logits[i] = mix(top + i / columns, left + i % columns);
      }
      __syncthreads();
      int byte = first + threadIdx.x, x = byte % pitch * 8, bits = 0;
      const Taps down = taps_of(place.down, window.top + byte / pitch);
      for (int bit = 0; byte < bytes && bit < min(8, window.width - x); ++bit) {
        const Taps across = taps_of(place.across, window.left + x + bit);
        float value = 0;
#pragma unroll
        for (int i = 0; i < 3; ++i) {
          float widened = 0;
#pragma unroll
          for (int j = 0; j < 3; ++j) {
            int y = down.cell[i], column = across.cell[j];
            widened += across.weight[j] * (fit ? logits[(y - top) * columns + column - left] : mix(y, column));
          }
          value += down.weight[i] * widened;
        }
        bits |= (value > 0) << bit;
      }
      drawn[threadIdx.x] = bits;
      if (bits) job.filled[(long long)blockIdx.z * job.kept_words + row] = 1;
      __syncthreads();
      int word = first / 4 + threadIdx.x;
      if (threadIdx.x < kThreads / 4 && word < window.words) out[word] = ((unsigned*)drawn)[threadIdx.x];
    }
  }
}

// Follows `masks`, and spares the host from reading the boxes and the bits of every frame.
KERNEL(kThreads) mask_totals(const Job* __restrict__ shared_job) {
  __shared__ unsigned long long totals[2];
  const Job job = *shared_job;
  const Kept kept = kept_of(job);
  const Place place = job.places[blockIdx.z];
  unsigned char* filled = job.filled + (long long)blockIdx.z * job.kept_words;
  if (threadIdx.x < 2) totals[threadIdx.x] = 0;
  __syncthreads();
  for (int row = threadIdx.x; row < kept.count; row += kThreads) {
    atomicAdd(&totals[0], (unsigned long long)window_of(job, place, kept.boxes + 4 * row).words);
    if (!filled[row]) atomicAdd(&totals[1], 1ull);
    filled[row] = 0;
  }
  __syncthreads();
  if (threadIdx.x < 2) job.totals[2 * blockIdx.z + threadIdx.x] = totals[threadIdx.x];
}
