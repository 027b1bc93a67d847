#pragma once

#include <stoker/nn/fused_attention.h>

namespace stoker::fused {

/// Runs LibTorch's flash attention for the CPU on packed queries. The plain form would keep padded copies of them for
/// the backward pass, and this pads them again there. Returns an undefined tensor where it does not apply.
at::Tensor packed_cpu_attention(const at::Tensor& query, const at::Tensor& key, const at::Tensor& value,
                                const AttentionOptions& options);

}  // namespace stoker::fused
