// How an image's rows or columns lie over the network's output, for C++ and CUDA alike.
// It needs image/taps.cu, and mirrors Axis in window.py.
struct Axis {
  double origin, step;  // In cells of the output.
  int first, last;      // The cells that hold the image, and not its padding.
  int size, cells;      // Of the image, and of the output.

  ANYWHERE Tap tap(int position) const {
    Tap found = tap_at((position + 0.5) * step - 0.5 + (origin - first), last - first + 1);
    return {found.before + first, found.after + first, found.weight};
  }

  // The margin keeps a pixel that starts exactly on a cell's edge in that cell.
  ANYWHERE int nearest(int position) const {
    int cell = (int)(position * step + origin + 1e-7);
    return cell < last ? cell : last;
  }
};
