#include "kernels/cpu/device_kernels.h"
#include "kernels/cpu/images.h"
#include "kernels/cpu/parallel.h"

namespace stoker::fused::cpu {
namespace {

simd::Pooling pooling_of(const at::Tensor& input, const MaxPoolKernel::Settings& settings) {
  const auto axis = [&](size_t i) {
    return simd::PoolingAxis{settings.size[i], settings.stride[i], settings.padding[i]};
  };
  return {.input = images_of(input), .down = axis(0), .across = axis(1)};
}

int64_t pooled_length(int64_t length, const simd::PoolingAxis& axis) {
  return ((length + (2 * axis.padding) - axis.size) / axis.stride) + 1;
}

void for_each_channel_vector(const at::Tensor& input, const simd::Pooling& pooling,
                             c10::function_ref<void(int64_t image, int64_t first_channel, float* scratch)> work) {
  const int64_t vectors = (input.size(1) + simd::kMostLanes - 1) / simd::kMostLanes;
  for_each_row(input.size(0) * vectors, threads_for(input.numel()), [&](int64_t index, int64_t /*part*/) {
    work(index / vectors, index % vectors * simd::kMostLanes, thread_scratch(cpu_kernels().pooling_scratch(pooling)));
  });
}

at::Tensor max_pool_forward(const at::Tensor& given, const MaxPoolKernel::Settings& settings) {
  const at::Tensor input = given.contiguous();
  const simd::Pooling pooling = pooling_of(input, settings);
  at::Tensor output = empty_cpu_tensor({input.size(0), input.size(1), pooled_length(input.size(2), pooling.down),
                                        pooled_length(input.size(3), pooling.across)},
                                       input.scalar_type());
  for_each_channel_vector(input, pooling,
                          [to = mutable_images_of(output), &pooling](int64_t image, int64_t channel, float* scratch) {
                            cpu_kernels().max_pool(pooling, image, channel, to, scratch);
                          });
  return output;
}

at::Tensor max_pool_gradient(const at::Tensor& saved, const at::Tensor& given,
                             const MaxPoolKernel::Settings& settings) {
  const at::Tensor input = saved.contiguous();
  const at::Tensor gradient = in_either_layout(given);
  const simd::Pooling pooling = pooling_of(input, settings);
  at::Tensor result = empty_cpu_tensor(input.sizes(), input.scalar_type());
  const simd::Images from = images_of(gradient);
  const simd::OutputImages to = mutable_images_of(result);
  for_each_channel_vector(input, pooling, [&](int64_t image, int64_t channel, float* scratch) {
    cpu_kernels().max_pool_backward(pooling, image, channel, from, to, scratch);
  });
  return result;
}

}  // namespace

MaxPoolKernel max_pool_kernel() {
  return {.accepts = fit_cpu_kernels_mixed, .forward = max_pool_forward, .backward = max_pool_gradient};
}

}  // namespace stoker::fused::cpu
