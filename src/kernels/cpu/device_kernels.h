#pragma once

#include "kernels/device_kernels.h"

namespace stoker::fused::cpu {

const DeviceKernels& device_kernels();

// Each entry of that table is defined in the file of its name.
LinearKernel linear_kernel();
MlpKernel mlp_kernel();
BatchedProductKernel batched_product_kernel();
FrozenLinearKernel frozen_linear_kernel();
ActivationKernel activation_kernel();
GateKernel gate_kernel();
RotaryKernel rotary_kernel();
DropoutKernel dropout_kernel();
NormKernel norm_kernel();
AttentionKernel attention_kernel();
AttentionByHeadKernel attention_by_head_kernel();
ConvolutionKernel convolution_kernel();
BatchNormKernel batch_norm_kernel();
MaxPoolKernel max_pool_kernel();
LstmKernel lstm_kernel();
KeyValueCacheKernel key_value_cache_kernel();
CrossEntropyKernel cross_entropy_kernel();
LinearCrossEntropyKernel linear_cross_entropy_kernel();
LinearTopKKernel linear_top_k_kernel();
L2NormKernel l2_norm_kernel();
AdamKernel adam_kernel();
OrthogonalizeKernel orthogonalize_kernel();
std::vector<Candidates> top_candidates(const at::Tensor& logits, int64_t count, AdjustScores adjust);

}  // namespace stoker::fused::cpu
