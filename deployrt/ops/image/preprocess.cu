// Resize, colour order, normalisation, padding and layout in one pass: a thread per output pixel.
// The structs mirror the formats in cuda.py.

// SAMPLER picks the ways of resizing that are compiled in, so that none pays for another's registers.
#define OPENCV 0
#define FLOATS 1
#define WARP 2
#define PILLOW 3
#ifndef SAMPLER
#define SAMPLER OPENCV
#endif

#include "taps.cu"

enum Interpolation { kCopy, kNearest, kLinear, kCubic };

struct Plan {
  float scale[3], offset[3], pad_fill[3], stride_fill[3];
  int height, width, to_rgb, channels_first;
};

struct Frame {
  const unsigned char* pixels;
  long long row_stride, pixel_stride, channel_stride;
  double step_y, step_x, origin_y, origin_x;
  int height, width, resized_height, resized_width, top, left, padded_height, padded_width;
  float im_shape[2], scale_factor[2];
  int interpolation, unused;
};

__device__ inline int clamp_index(int index, int size) { return min(max(index, 0), size - 1); }

// The source pixel at or before the centre of an output pixel, and the distance past it.
// Real is the precision in which OpenCV holds that centre.
template <typename Real>
__device__ inline int locate(int position, double step, float* fraction) {
  Real centre = (Real)((position + 0.5) * step - 0.5), before = floor(centre);
  *fraction = (float)(centre - before);
  return (int)before;
}

__device__ inline void read_pixel(const Frame& frame, int y, int x, float* bgr) {
  const unsigned char* pixel = frame.pixels + y * frame.row_stride + x * frame.pixel_stride;
  for (int c = 0; c < 3; ++c) bgr[c] = pixel[c * frame.channel_stride];
}

// OpenCV's 8-bit bilinear resize works in 11-bit fixed point. This rounds as it does.
__device__ inline void sample_linear(const Frame& frame, int y, int x, float* bgr) {
  float fy, fx;
  int y0 = locate<float>(y, frame.step_y, &fy), x0 = locate<float>(x, frame.step_x, &fx);
  if (x0 < 0 || x0 >= frame.width - 1) fx = 0;
  int left_weight = (int)rintf((1 - fx) * 2048), right_weight = (int)rintf(fx * 2048);
  long long left = clamp_index(x0, frame.width) * frame.pixel_stride;
  long long right = clamp_index(x0 + 1, frame.width) * frame.pixel_stride;
  int sums[3] = {2, 2, 2};
  for (int i = 0; i < 2; ++i) {
    const unsigned char* row = frame.pixels + clamp_index(y0 + i, frame.height) * frame.row_stride;
    int row_weight = (int)rintf((i ? fy : 1 - fy) * 2048);
    for (int c = 0; c < 3; ++c) {
      const unsigned char* channel = row + c * frame.channel_stride;
      int across = channel[left] * left_weight + channel[right] * right_weight;
      sums[c] += (row_weight * (across >> 4)) >> 16;
    }
  }
  for (int c = 0; c < 3; ++c) bgr[c] = (float)(sums[c] >> 2);
}

// Keys' cubic convolution, with a = -0.75 as in OpenCV.
__device__ inline void cubic_weights(float t, float* weights) {
  float u = 1 - t;
  weights[0] = -0.75f * t * u * u;
  weights[1] = (1.25f * t - 2.25f) * t * t + 1;
  weights[2] = (1.25f * u - 2.25f) * u * u + 1;
  weights[3] = -0.75f * u * t * t;
}

__device__ inline void sample_cubic(const Frame& frame, int y, int x, float* bgr) {
  float fy, fx, down[4], across[4];
  int y0 = locate<double>(y, frame.step_y, &fy), x0 = locate<double>(x, frame.step_x, &fx);
  cubic_weights(fy, down);
  cubic_weights(fx, across);
  float sums[3] = {0, 0, 0};
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    float row_sums[3] = {0, 0, 0};
    int row = clamp_index(y0 - 1 + i, frame.height);
#pragma unroll
    for (int j = 0; j < 4; ++j) {
      float tap[3];
      read_pixel(frame, row, clamp_index(x0 - 1 + j, frame.width), tap);
      for (int c = 0; c < 3; ++c) row_sums[c] = fmaf(tap[c], across[j], row_sums[c]);
    }
    for (int c = 0; c < 3; ++c) sums[c] = fmaf(row_sums[c], down[i], sums[c]);
  }
  // Of a resized 8-bit image, the overshoot is rounded and cut.
  for (int c = 0; c < 3; ++c) {
    bgr[c] = SAMPLER == FLOATS ? sums[c] : fminf(fmaxf(rintf(sums[c]), 0.f), 255.f);
  }
}

#include "samplers.cu"

__device__ inline void sample(const Frame& frame, int y, int x, float* bgr) {
  if (SAMPLER == WARP) return sample_warp(frame, y, x, bgr);
  if (SAMPLER == PILLOW && frame.interpolation != kCopy) return sample_pillow(frame, y, x, bgr);
  if (SAMPLER == FLOATS && frame.interpolation == kLinear) return sample_floats(frame, y, x, bgr);
  if (frame.interpolation == kCubic) return sample_cubic(frame, y, x, bgr);
  if (frame.interpolation == kLinear) return sample_linear(frame, y, x, bgr);
  if (frame.interpolation == kNearest) {
    y = min((int)(y * frame.step_y), frame.height - 1);
    x = min((int)(x * frame.step_x), frame.width - 1);
  }
  read_pixel(frame, y, x, bgr);
}

// im_shape and scale_factor are the network's inputs of those names, or null.
KERNEL(256) preprocess(const Plan* __restrict__ plan, const Frame* __restrict__ frames,
                       Element* __restrict__ tensor, float* im_shape, float* scale_factor) {
  int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
  int image = blockIdx.z;
  if (x >= plan->width || y >= plan->height) return;
  const Frame& frame = frames[image];
  if (x == 0 && y == 0) {
    for (int axis = 0; axis < 2; ++axis) {
      if (im_shape) im_shape[image * 2 + axis] = frame.im_shape[axis];
      if (scale_factor) scale_factor[image * 2 + axis] = frame.scale_factor[axis];
    }
  }

  float values[3];
  int row = y - frame.top, column = x - frame.left;
  if (row >= 0 && row < frame.resized_height && column >= 0 && column < frame.resized_width) {
    float bgr[3];
    sample(frame, row, column, bgr);
    for (int c = 0; c < 3; ++c) {
      values[c] = (plan->to_rgb ? bgr[2 - c] : bgr[c]) * plan->scale[c] + plan->offset[c];
    }
  } else {
    bool in_pad = y < frame.padded_height && x < frame.padded_width;
    for (int c = 0; c < 3; ++c) values[c] = in_pad ? plan->pad_fill[c] : plan->stride_fill[c];
  }

  long long plane = (long long)plan->height * plan->width, at = (long long)y * plan->width + x;
  Element* out = tensor + image * plane * 3;
  for (int c = 0; c < 3; ++c) {
    out[plan->channels_first ? c * plane + at : at * 3 + c] = to_element(values[c]);
  }
}
