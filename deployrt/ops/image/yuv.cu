// 4:2:0 video frames to BGR, in FFmpeg's fixed point: a thread for each 2 x 2 pixels.
// The struct mirrors the format in yuv.py.

struct Conversion {
  const unsigned char *luma, *blue, *red;
  unsigned char* bgr;
  int height, width, luma_stride, chroma_stride, chroma_step;
  int black, gain, blue_in_blue, blue_in_green, red_in_green, red_in_red, unused;
};

KERNEL(256) yuv_to_bgr(const Conversion* __restrict__ conversions) {
  const Conversion& job = conversions[blockIdx.z];
  int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
  if (2 * x >= job.width || 2 * y >= job.height) return;
  long long shared = (long long)y * job.chroma_stride + x * job.chroma_step;
  int blue = job.blue[shared] - 128, red = job.red[shared] - 128;
  int shifts[3] = {blue * job.blue_in_blue >> 13,
                   (blue * job.blue_in_green >> 13) + (red * job.red_in_green >> 13),
                   red * job.red_in_red >> 13};
  for (long long row = 2 * y; row < 2 * y + 2; ++row) {
    for (int column = 2 * x; column < 2 * x + 2; ++column) {
      int level = (job.luma[row * job.luma_stride + column] - job.black) * job.gain >> 13;
      unsigned char* pixel = job.bgr + 3 * (row * job.width + column);
      for (int c = 0; c < 3; ++c) pixel[c] = min(max(level + shifts[c], 0), 255);
    }
  }
}
