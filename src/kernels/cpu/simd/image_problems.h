#pragma once

#include <cstdint>

#include "kernels/cpu/simd/values.h"

// This header describes the work of the kernels that take batches of images.
namespace stoker::simd {

/// Views a dense batch of images, as planes (NCHW) or with the channels last (NHWC).
template <class Memory>
struct ImagesOf {
  ValuesIn<Memory> data{};
  int64_t channels = 0;
  int64_t height = 0;
  int64_t width = 0;
  bool is_channels_last = false;

  ValuesIn<Memory> at(int64_t image, int64_t channel, int64_t row) const {
    const int64_t within = is_channels_last ? (row * width * channels) + channel : ((channel * height) + row) * width;
    return data + ((image * channels * height * width) + within);
  }
};
using Images = ImagesOf<const void>;
using OutputImages = ImagesOf<void>;

/// The convolution kernels compute square tiles of the output, with this many pixels on a side.
inline constexpr int64_t kWinogradTile = 4;
/// They take this many channels at a time.
inline constexpr int64_t kChannelBlock = 64;

/// Describes a convolution with a 3 x 3 weight and a stride of 1.
struct Convolution {
  Images input{};
  OutputImages output{};
  int64_t padding = 0;
  const float* weight = nullptr;
  /// The bias may be null.
  const float* bias = nullptr;
  /// The weight is [input channels, output channels, 3, 3] and is read rotated, as the input's gradient needs.
  bool is_transposed = false;
  /// These two need a bias. Unless it is null, the scale multiplies each channel first, as a folded batch norm does.
  const float* scale = nullptr;
  bool has_relu = false;
};

/// Describes the gradient of such a convolution's weight.
struct WeightGradient {
  Images input{};
  Images of_output{};
  int64_t padding = 0;
  float* of_weight = nullptr;
  bool accumulates = false;
};

/// Names some rows of tiles, which are numbered through all images, and some output channels.
struct ConvolutionPart {
  int64_t tiles_across = 0;
  int64_t tiles_down = 0;
  int64_t first_row = 0;
  int64_t rows = 0;
  /// This is a multiple of `kChannelBlock`.
  int64_t first_channel = 0;
  int64_t channels = 0;
};

/// Says where one channel's values are in a batch of planes.
struct Channel {
  int64_t images = 0;
  int64_t pixels = 0;
  int64_t image_stride = 0;
};

struct ChannelMoments {
  double mean = 0;
  /// It is divided by the count, and so biased.
  double variance = 0;
};

/// Describes `(input - mean) * inverse_deviation * weight + bias + residual`, and perhaps a ReLU after it. The
/// residual may be null. All values of a channel and of its gradients have one type.
struct NormalizedChannel {
  Channel shape{};
  Values input{};
  Values residual{};
  float mean = 0;
  float inverse_deviation = 1;
  float weight = 1;
  float bias = 0;
  bool has_relu = false;
};

struct ChannelGradients {
  Values given{};
  /// Only a ReLU needs the output.
  Values output{};
  /// The mean and the variance were the batch's own, so the gradient flows through them.
  bool uses_batch_statistics = false;
  /// These may be null.
  OutputValues of_input{};
  OutputValues of_residual{};
};

struct ChannelSums {
  float of_weight = 0;
  float of_bias = 0;
};

/// Describes max pooling along one axis.
struct PoolingAxis {
  int64_t size = 1;
  int64_t stride = 1;
  int64_t padding = 0;
};

struct Pooling {
  Images input{};
  PoolingAxis down{};
  PoolingAxis across{};
};

}  // namespace stoker::simd
