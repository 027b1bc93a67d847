#include <cmath>

#include "kernels/cpu/device_kernels.h"
#include "kernels/cpu/dispatch.h"
#include "kernels/cpu/parallel.h"

namespace stoker::fused::cpu {
namespace {

simd::Channel channel_shape(const at::Tensor& input) {
  const int64_t image = input.numel() / input.size(0);
  return {.images = input.size(0), .pixels = image / input.size(1), .image_stride = image};
}

/// Only the input may be in bfloat16.
bool fit_batch_norm(at::ArrayRef<at::Tensor> tensors) {
  return fit_cpu_kernels_mixed(tensors.front()) && fit_cpu_kernels(tensors.slice(1));
}

float inverse_deviation(float variance, double epsilon) {
  return static_cast<float>(1 / std::sqrt(variance + epsilon));
}

at::Tensor batch_norm_forward(const Tensors& inputs, const BatchNormKernel::Statistics& statistics,
                              const BatchNormKernel::Settings& settings) {
  const simd::Channel shape = channel_shape(inputs[0]);
  at::Tensor output = empty_cpu_tensor(inputs[0].sizes(), inputs[0].scalar_type());
  const simd::Values input = values_of(inputs[0]);
  const simd::Values residual = values_of(inputs[3]);
  const float* weight = floats_of(inputs[1]);
  const float* bias = floats_of(inputs[2]);
  float* means = mutable_floats_of(statistics.mean);
  float* variances = mutable_floats_of(statistics.variance);
  for_each_row(output.size(1), threads_for(output.numel()),
               [&, to = mutable_values_of(output)](int64_t channel, int64_t /*part*/) {
                 const int64_t offset = channel * shape.pixels;
                 if (settings.uses_batch_statistics) {
                   const simd::ChannelMoments moments = cpu_kernels().channel_moments(shape, input + offset);
                   means[channel] = static_cast<float>(moments.mean);
                   variances[channel] = static_cast<float>(moments.variance);
                 }
                 cpu_kernels().batch_norm({.shape = shape,
                                           .input = input + offset,
                                           .residual = residual + offset,
                                           .mean = means[channel],
                                           .inverse_deviation = inverse_deviation(variances[channel], settings.epsilon),
                                           .weight = weight != nullptr ? weight[channel] : 1,
                                           .bias = bias != nullptr ? bias[channel] : 0,
                                           .has_relu = settings.has_relu},
                                          to + offset);
               });
  return output;
}

void update_statistics(const BatchNormKernel::Statistics& running, const BatchNormKernel::Statistics& batch,
                       int64_t count, double momentum) {
  const auto move_toward = [&](const at::Tensor& average, const at::Tensor& latest, double factor) {
    float* own = mutable_floats_of(average);
    const float* given = floats_of(latest);
    for (int64_t i = 0; i < average.numel(); ++i) {
      own[i] = static_cast<float>((momentum * factor * given[i]) + ((1 - momentum) * own[i]));
    }
  };
  move_toward(running.mean, batch.mean, 1);
  move_toward(running.variance, batch.variance, static_cast<double>(count) / static_cast<double>(count - 1));
}

Tensors batch_norm_gradients(const BatchNormKernel::Saved& saved, const at::Tensor& given,
                             const BatchNormKernel::Settings& settings, const std::vector<bool>& wanted) {
  const at::Tensor gradient = given.contiguous();
  const simd::Channel shape = channel_shape(gradient);
  const int64_t channels = gradient.size(1);
  const auto empty_if = [&](bool is_needed) {
    return is_needed ? empty_cpu_tensor(gradient.sizes(), gradient.scalar_type()) : at::Tensor();
  };
  const at::Tensor masked = empty_if(wanted[3] && settings.has_relu);
  Tensors results = {empty_if(wanted[0]), empty_floats({channels}), empty_floats({channels}),
                     settings.has_relu ? masked : given};
  const float* weight = floats_of(saved.weight);
  for_each_row(channels, threads_for(gradient.numel()), [&](int64_t channel, int64_t /*part*/) {
    const int64_t offset = channel * shape.pixels;
    const simd::ChannelSums sums = cpu_kernels().batch_norm_backward(
        {.shape = shape,
         .input = values_of(saved.input) + offset,
         .mean = floats_of(saved.statistics.mean)[channel],
         .inverse_deviation = inverse_deviation(floats_of(saved.statistics.variance)[channel], settings.epsilon),
         .weight = weight != nullptr ? weight[channel] : 1,
         .has_relu = settings.has_relu},
        {.given = values_of(gradient) + offset,
         .output = values_of(saved.output) + offset,
         .uses_batch_statistics = settings.uses_batch_statistics,
         .of_input = mutable_values_of(results[0]) + offset,
         .of_residual = mutable_values_of(masked) + offset});
    mutable_floats_of(results[1])[channel] = sums.of_weight;
    mutable_floats_of(results[2])[channel] = sums.of_bias;
  });
  return results;
}

}  // namespace

BatchNormKernel batch_norm_kernel() {
  return {.accepts = fit_batch_norm,
          .forward = batch_norm_forward,
          .update = update_statistics,
          .backward = batch_norm_gradients};
}

}  // namespace stoker::fused::cpu
