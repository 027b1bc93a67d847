#include <algorithm>

#include "kernels/cpu/device_kernels.h"
#include "kernels/cpu/gemm.h"
#include "kernels/cpu/images.h"
#include "kernels/cpu/parallel.h"

namespace stoker::fused::cpu {
namespace {

/// The weight is transformed again for each batch of tiles, which then costs a few percent of its GEMMs.
constexpr int64_t kTilesAtOnce = 96;

int64_t pieces_of(int64_t count, int64_t size) {
  return (count + size - 1) / size;
}

at::DimVector convolved_shape(const ConvolutionKernel::Settings& settings) {
  const at::DimVector& input = settings.input_shape;
  return {input[0], settings.output_channels, input[2] + (2 * settings.padding) - 2,
          input[3] + (2 * settings.padding) - 2};
}

/// Shares a convolution among the threads: by its tiles, and where those are few, by its output channels.
class ConvolutionSplit {
 public:
  ConvolutionSplit(at::IntArrayRef output_shape, int64_t input_channels)
      : across_(pieces_of(output_shape[3], simd::kWinogradTile)),
        down_(pieces_of(output_shape[2], simd::kWinogradTile)),
        rows_(output_shape[0] * down_),
        channels_(output_shape[1]) {
    const int64_t tiles = rows_ * across_;
    const int64_t threads = threads_for(tiles * channels_ * input_channels);
    const int64_t blocks = pieces_of(channels_, simd::kChannelBlock);
    for (int64_t parts = 2; parts <= std::min(threads, blocks); ++parts) {
      if (threads % parts == 0 && tiles * channel_parts_ / threads < std::max(kTilesAtOnce, channels_)) {
        channel_parts_ = parts;
      }
    }
    tile_parts_ = std::min(threads / channel_parts_, rows_);
  }

  int64_t tile_parts() const { return tile_parts_; }

  /// One thread calls `work` for all batches of tiles that have the same channels and the same `tile_part`.
  void run(c10::function_ref<void(const simd::ConvolutionPart& batch, int64_t tile_part, bool is_first)> work) const {
    run_parts(tile_parts_ * channel_parts_, [&](int64_t part) {
      const Span rows = share_of(rows_, part % tile_parts_, tile_parts_);
      const Span channels = share_of(channels_, part / tile_parts_, channel_parts_, simd::kChannelBlock);
      const int64_t batches =
          std::clamp<int64_t>(((rows.size() * across_) + (kTilesAtOnce / 2)) / kTilesAtOnce, 1, rows.size());
      for (int64_t batch = 0; batch < batches; ++batch) {
        const Span own = share_of(rows.size(), batch, batches);
        work({across_, down_, rows.begin + own.begin, own.size(), channels.begin, channels.size()}, part % tile_parts_,
             batch == 0);
      }
    });
  }

 private:
  int64_t across_;
  int64_t down_;
  int64_t rows_;
  int64_t channels_;
  int64_t tile_parts_ = 1;
  int64_t channel_parts_ = 1;
};

/// The bounds are from benchmarks/substitution.cpp.
bool convolution_outruns_libtorch(const ConvolutionKernel::Settings& settings) {
  const at::DimVector output = convolved_shape(settings);
  const int64_t tiles = pieces_of(output[2], simd::kWinogradTile) * pieces_of(output[3], simd::kWinogradTile);
  const bool fills_vectors = std::min(settings.input_shape[1], output[1]) >= 16;
  const bool fills_tiles = output[2] * output[3] >= (settings.layout == at::MemoryFormat::Contiguous ? 4 : 8) * tiles;
  const bool repays_transforms = output[0] * tiles >= 4;
  return fills_vectors && fills_tiles && repays_transforms;
}

void run_convolution(const simd::Convolution& convolution, at::IntArrayRef output_shape) {
  const simd::Kernels& table = cpu_kernels();
  ConvolutionSplit(output_shape, convolution.input.channels)
      .run([&](const simd::ConvolutionPart& batch, int64_t /*tile_part*/, bool /*is_first*/) {
        table.convolve(convolution, batch, thread_scratch(table.convolution_scratch(convolution.input, batch)));
      });
}

at::Tensor convolution_forward(const Tensors& inputs, const ConvolutionKernel::Settings& settings,
                               const ConvolutionKernel::Epilogue& epilogue) {
  const at::Tensor input = in_either_layout(inputs[0]);
  const at::Tensor weight = inputs[1].contiguous();
  const at::Tensor bias = contiguous(inputs[2]);
  at::Tensor output = empty_cpu_tensor(convolved_shape(settings), product_dtype(), settings.layout);
  run_convolution({.input = images_of(input),
                   .output = mutable_images_of(output),
                   .padding = settings.padding,
                   .weight = floats_of(weight),
                   .bias = floats_of(bias),
                   .scale = floats_of(epilogue.scale),
                   .has_relu = epilogue.has_relu},
                  output.sizes());
  return output;
}

at::Tensor convolution_input_gradient(const at::Tensor& saved, const at::Tensor& given,
                                      const ConvolutionKernel::Settings& settings) {
  const at::Tensor gradient = in_either_layout(given);
  const at::Tensor weight = saved.contiguous();
  at::Tensor result = empty_cpu_tensor(settings.input_shape, given.scalar_type(), settings.layout);
  run_convolution({.input = images_of(gradient),
                   .output = mutable_images_of(result),
                   .padding = 2 - settings.padding,
                   .weight = floats_of(weight),
                   .is_transposed = true},
                  result.sizes());
  return result;
}

at::Tensor convolution_weight_gradient(const at::Tensor& saved, const at::Tensor& given,
                                       const ConvolutionKernel::Settings& settings) {
  const at::Tensor input = in_either_layout(saved);
  const at::Tensor gradient = in_either_layout(given);
  const ConvolutionSplit split(gradient.sizes(), input.size(1));
  Tensors sums(static_cast<size_t>(split.tile_parts()));
  std::ranges::generate(sums, [&] { return empty_floats({gradient.size(1), input.size(1), 3, 3}); });
  const simd::Kernels& table = cpu_kernels();
  split.run([&](const simd::ConvolutionPart& batch, int64_t tile_part, bool is_first) {
    const simd::WeightGradient problem{.input = images_of(input),
                                       .of_output = images_of(gradient),
                                       .padding = settings.padding,
                                       .of_weight = mutable_floats_of(sums[static_cast<size_t>(tile_part)]),
                                       .accumulates = !is_first};
    table.convolve_backward(problem, batch, thread_scratch(table.convolution_scratch(problem.input, batch)));
  });
  for (size_t part = 1; part < sums.size(); ++part) {
    sums.front().add_(sums[part]);
  }
  return sums.front().contiguous(settings.layout);
}

}  // namespace

ConvolutionKernel convolution_kernel() {
  return {.accepts = fit_cpu_layer,
          .outruns_libtorch = convolution_outruns_libtorch,
          .forward = convolution_forward,
          .input_gradient = convolution_input_gradient,
          .weight_gradient = convolution_weight_gradient};
}

}  // namespace stoker::fused::cpu
