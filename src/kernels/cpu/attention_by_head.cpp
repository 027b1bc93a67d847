#include <algorithm>
#include <array>

#include <ATen/Parallel.h>
#include <ATen/ops/empty_like.h>
#include <c10/util/accumulate.h>

#include "kernels/cpu/device_kernels.h"
#include "kernels/cpu/dispatch.h"
#include "kernels/cpu/gemm.h"
#include "kernels/cpu/parallel.h"
#include "kernels/cpu/shared_sum.h"

namespace stoker::fused::cpu {
namespace {

at::DimVector shape_of_scores(const at::Tensor& query, const at::Tensor& key) {
  return {query.size(0), query.size(1), query.size(2), key.size(2)};
}

/// Indexes the heads of a four-dimensional tensor, counting through the whole batch.
template <class Value>
class Heads {
 public:
  /// `data` may be null, or may belong to another tensor with the same layout.
  Heads(Value* data, const at::Tensor& like) : data_(data) {
    if (data != nullptr) {
      heads_ = like.size(1);
      std::copy_n(like.strides().begin(), strides_.size(), strides_.begin());
    }
  }

  simd::Strided<Value> operator[](int64_t index) const {
    return {data_ + (index / heads_ * strides_[0]) + (index % heads_ * strides_[1]), strides_[2]};
  }

 private:
  Value* data_;
  int64_t heads_ = 1;
  std::array<int64_t, 3> strides_{};
};

Heads<const float> heads_of(const at::Tensor& tensor) {
  return {floats_of(tensor), tensor};
}

Heads<float> mutable_heads_of(const at::Tensor& tensor) {
  return {mutable_floats_of(tensor), tensor};
}

int64_t parts_for(const Tensors& inputs) {
  return std::min(threads_for(4 * c10::multiply_integers(shape_of_scores(inputs[0], inputs[1]))),
                  inputs[0].size(0) * inputs[0].size(1));
}

at::Tensor spread_bias(const Tensors& inputs) {
  return inputs[3].defined() ? inputs[3].expand(shape_of_scores(inputs[0], inputs[1])) : at::Tensor();
}

void for_each_head(const Tensors& inputs, const AttentionByHeadKernel::Settings& settings, int64_t parts,
                   c10::function_ref<void(const simd::Head&, int64_t index, int64_t part, float*)> work) {
  const std::array heads = {heads_of(inputs[0]), heads_of(inputs[1]), heads_of(inputs[2]),
                            heads_of(spread_bias(inputs))};
  const int64_t queries = inputs[0].size(2);
  const int64_t keys = inputs[1].size(2);
  const int64_t width = inputs[0].size(3);
  for_each_row(inputs[0].size(0) * inputs[0].size(1), parts, [&](int64_t index, int64_t part) {
    work({.queries = queries,
          .keys = keys,
          .width = width,
          .query = heads[0][index],
          .key = heads[1][index],
          .value = heads[2][index],
          .scale = static_cast<float>(settings.scale),
          .seen_by_first = settings.is_causal ? 1 : keys,
          .bias = heads[3][index],
          .dropout = settings.dropout,
          .first_dropout_row = index * queries},
         index, part, thread_scratch(cpu_kernels().attention_scratch(keys, width)));
  });
}

Tensors all_widened(Tensors tensors) {
  std::ranges::transform(tensors, tensors.begin(), widened);
  return tensors;
}

at::Tensor attention_by_head_forward(const Tensors& given, const AttentionByHeadKernel::Settings& settings) {
  const Tensors inputs = all_widened(given);
  const at::Tensor output = settings.gives_contiguous ? empty_floats(inputs[0].sizes()) : at::empty_like(inputs[0]);
  const Heads to = mutable_heads_of(output);
  for_each_head(inputs, settings, parts_for(inputs),
                [&](const simd::Head& head, int64_t index, int64_t, float* scratch) {
                  cpu_kernels().attend(head, to[index], scratch);
                });
  return in_dtype(output, product_dtype());
}

Tensors attention_by_head_backward(const Tensors& inputs, const at::Tensor& given,
                                   const AttentionByHeadKernel::Settings& settings, const std::vector<bool>& wanted) {
  const Tensors saved = all_widened(inputs);
  const at::Tensor gradient = widened(given.stride(3) == 1 ? given : given.contiguous());
  Tensors found = {at::empty_like(saved[0]), at::empty_like(saved[1]), at::empty_like(saved[2])};
  const int64_t parts = wanted[3] ? SharedSum::affordable_parts(parts_for(saved), saved[3]) : parts_for(saved);
  const SharedSum of_bias(wanted[3] ? parts : 0, wanted[3] ? saved[3].sizes() : at::IntArrayRef());
  const at::Tensor bias = spread_bias(saved);
  const Heads from = heads_of(gradient);
  const std::array to = {mutable_heads_of(found[0]), mutable_heads_of(found[1]), mutable_heads_of(found[2])};
  for_each_head(saved, settings, parts, [&](const simd::Head& head, int64_t index, int64_t part, float* scratch) {
    const Heads<float> to_bias(wanted[3] ? of_bias.of(part) : nullptr, bias);
    cpu_kernels().attend_backward(head, from[index], {to[0][index], to[1][index], to[2][index], to_bias[index]},
                                  scratch);
  });
  found.push_back(wanted[3] ? of_bias.total() : at::Tensor());
  return found;
}

/// The bounds are from benchmarks/substitution.cpp.
bool attention_outruns_libtorch(const at::Tensor& query, const at::Tensor& key, double dropout) {
  const int64_t width = query.size(3);
  const bool repays_packing = query.size(2) >= 4 && key.size(2) * width <= 1'048'576;
  // This kernel gives each thread whole heads. LibTorch's flash kernel can split a head, but has no dropout.
  const bool fills_threads = dropout > 0 || query.size(0) * query.size(1) >= at::get_num_threads();
  return width >= 8 && repays_packing && fills_threads;
}

}  // namespace

AttentionByHeadKernel attention_by_head_kernel() {
  return {.accepts = fit_cpu_gemm_mixed,
          .outruns_libtorch = attention_outruns_libtorch,
          .forward = attention_by_head_forward,
          .backward = attention_by_head_backward};
}

}  // namespace stoker::fused::cpu
