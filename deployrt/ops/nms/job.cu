// What the NMS kernels work on. The structs mirror the formats in cuda.py.

enum Method { kHard, kMatrix, kNone, kRotated };

struct Mapping {  // From the head's coordinates to the image's.
  float offset_y, offset_x, scale_y, scale_x;
  int height, width;  // To clip to, or 0.
};

struct Tally {  // Of one image. Zero between runs.
  int entrant_scores[kBins], survivor_scores[kBins];
  int survivors, saw_nan, floor_bin;
};

struct Job {
  const Element *boxes, *scores, *objectness;
  const Element* extras;  // What follows the first anchor's scores: kRotated's angle, or a label.
  const Mapping* mappings;
  Tally* tallies;
  int* list_sizes;    // [image][class]. Zero between runs.
  Key* entrants;      // [image][class][anchors]
  Key* survivors;     // [image][classes * anchors]
  float* worst_ious;  // Like entrants. Matrix NMS only.
  int* on_device;     // [image][device_words]: like the results, then all anchors.
  int* results;       // In host memory. Per image: a header, all corners, all scores, all labels.
  int anchors, classes, device_words, result_words, centred;
  int box_image, box_anchor, box_coordinate, score_image, score_class, score_anchor;  // Strides.
  int followed;       // Other kernels read the rows. Otherwise only too many stay on the device.
  int labelled;       // A row's label is its first extra value, as a float.
  int shortlist;      // Only about this many of the best entrants compete. 0 means all.
  int method, nms_top_k, keep_top_k, background, multi_label, group_by_class, gaussian, agnostic;
  float score_threshold, iou_threshold, eta, post_threshold, sigma, extra_pixel;
};

struct __align__(16) Box {
  float x1, y1, x2, y2;
};

__device__ inline Tally& tally_of(const Job& job) { return job.tallies[blockIdx.z]; }

__device__ inline int& list_size(const Job& job, int label) {
  return job.list_sizes[blockIdx.z * job.classes + label];
}

__device__ inline long long list_start(const Job& job, int label) {
  return ((long long)blockIdx.z * job.classes + label) * job.anchors;
}

__device__ inline void survive(const Job& job, int place, Key key) {
  job.survivors[list_start(job, 0) + place] = key;
  atomicAdd(&tally_of(job).survivor_scores[bin_of(key)], 1);
}

__device__ inline int at_most(int limit, int count) { return limit < 0 ? count : min(limit, count); }

__device__ inline Box load_box(const Job& job, unsigned anchor) {
  const Element* at = job.boxes + (long long)blockIdx.z * job.box_image + anchor * job.box_anchor;
  float a = to_float(at[0]), b = to_float(at[job.box_coordinate]);
  float c = to_float(at[2 * job.box_coordinate]), d = to_float(at[3 * job.box_coordinate]);
  if (job.centred) return Box{a - c * 0.5f, b - d * 0.5f, a + c * 0.5f, b + d * 0.5f};
  return Box{a, b, c, d};
}

// Each class has its own list, or all share the first.
__device__ inline unsigned anchor_of(const Job& job, int list, Key key) {
  return job.agnostic ? index_of(key) % job.anchors : index_of(key) - list * job.anchors;
}

__device__ inline Box box_of(const Job& job, int list, Key key) {
  return load_box(job, anchor_of(job, list, key));
}

__device__ inline float first_extra(const Job& job, unsigned anchor) {
  return to_float(job.extras[(long long)blockIdx.z * job.box_image + anchor * job.box_anchor]);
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
