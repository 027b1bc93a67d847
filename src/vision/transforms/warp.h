#pragma once

#include <stoker/vision/image.h>

namespace stoker::vision {

/// Maps a pixel of the result to its place in the source. Both are measured from the centre, in pixels.
struct Affine {
  /// Turns the image anticlockwise.
  static Affine rotation(double degrees);

  double x_by_x = 1;
  double x_by_y = 0;
  double x_offset = 0;
  double y_by_x = 0;
  double y_by_y = 1;
  double y_offset = 0;
};

/// What comes from outside is black, and `kIgnoreIndex` in the mask.
Image warp_nearest(const Image& image, const Affine& map);
Image warp_bilinear(const Image& image, const Affine& map);

}  // namespace stoker::vision
