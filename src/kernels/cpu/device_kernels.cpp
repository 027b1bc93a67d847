#include "kernels/cpu/device_kernels.h"

#include "kernels/cpu/dispatch.h"

namespace stoker::fused::cpu {

const DeviceKernels& device_kernels() {
  static const DeviceKernels table{.accepts_gradients = fit_cpu_gradients,
                                   .linear = linear_kernel(),
                                   .mlp = mlp_kernel(),
                                   .batched_product = batched_product_kernel(),
                                   .frozen_linear = frozen_linear_kernel(),
                                   .activation = activation_kernel(),
                                   .gate = gate_kernel(),
                                   .rotary = rotary_kernel(),
                                   .dropout = dropout_kernel(),
                                   .norm = norm_kernel(),
                                   .attention = attention_kernel(),
                                   .attention_by_head = attention_by_head_kernel(),
                                   .convolution = convolution_kernel(),
                                   .batch_norm = batch_norm_kernel(),
                                   .max_pool = max_pool_kernel(),
                                   .lstm = lstm_kernel(),
                                   .key_value_cache = key_value_cache_kernel(),
                                   .cross_entropy = cross_entropy_kernel(),
                                   .linear_cross_entropy = linear_cross_entropy_kernel(),
                                   .linear_top_k = linear_top_k_kernel(),
                                   .l2_norm = l2_norm_kernel(),
                                   .adam = adam_kernel(),
                                   .orthogonalize = orthogonalize_kernel(),
                                   .top_candidates = top_candidates};
  return table;
}

}  // namespace stoker::fused::cpu
