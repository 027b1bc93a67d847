#include "kernels/packed_attention.h"

#include <limits>
#include <memory>
#include <utility>

#include <ATen/Context.h>
#include <ATen/ops/_scaled_dot_product_flash_attention_for_cpu.h>
#include <ATen/ops/_scaled_dot_product_flash_attention_for_cpu_backward.h>

#include <stoker/runtime/autocast.h>

#include "kernels/operation.h"
#include "kernels/plain.h"

namespace stoker::fused {
namespace {

/// After its inputs, it saves the packed output and each query's log-sum-exp.
class PackedAttentionOperation final : public OperationWithPlainForm {
 public:
  explicit PackedAttentionOperation(AttentionOptions options) : options_(std::move(options)) {}

  at::Tensor forward(const Tensors& inputs, Tensors* saved) const override {
    const plain::PaddedAttention padded = pad(inputs);
    const auto [mixed, log_sums] = at::_scaled_dot_product_flash_attention_for_cpu(
        padded.query, padded.key, by_head(inputs[2], keys()), /*dropout_p=*/0, padded.is_causal, additive_mask(padded),
        options_.scale);
    at::Tensor output = plain::from_heads(mixed, options_.layout);
    if (saved != nullptr) {
      saved->insert(saved->end(), {output, log_sums});
    }
    return output;
  }

  Tensors backward(const Tensors& saved, const at::Tensor& given, const std::vector<bool>& /*wanted*/) const override {
    const plain::PaddedAttention padded = pad(saved);
    // The output's padding is now zero, which changes nothing, since its gradient is zero too.
    const auto [of_query, of_key, of_value] = at::_scaled_dot_product_flash_attention_for_cpu_backward(
        by_head(given, options_.layout), padded.query, padded.key, by_head(saved[2], keys()),
        by_head(saved[3], options_.layout), saved[4], /*dropout_p=*/0, padded.is_causal, additive_mask(padded),
        options_.scale);
    return {plain::from_heads(of_query, options_.layout), plain::from_heads(of_key, keys()),
            plain::from_heads(of_value, keys())};
  }

  /// A processor without kernels always comes here.
  Tensors differentiable_backward(const Tensors& saved, const at::Tensor& given,
                                  const std::vector<bool>& wanted) const override {
    return c10::GradMode::is_enabled() ? OperationWithPlainForm::differentiable_backward(saved, given, wanted)
                                       : backward(saved, given, wanted);
  }

 private:
  const TokenLayout& keys() const { return options_.key_layout ? *options_.key_layout : options_.layout; }

  /// The kernel takes only contiguous heads.
  at::Tensor by_head(const at::Tensor& tokens, const TokenLayout& layout) const {
    return plain::by_head(tokens.contiguous(), layout, options_.heads);
  }
  plain::PaddedAttention pad(const Tensors& inputs) const {
    return plain::padded_attention(inputs[0], inputs[1].contiguous(), options_);
  }

  static std::optional<at::Tensor> additive_mask(const plain::PaddedAttention& padded) {
    if (!padded.mask.defined()) {
      return std::nullopt;
    }
    return padded.query.new_full(padded.mask.sizes(), -std::numeric_limits<double>::infinity())
        .masked_fill_(padded.mask, 0);
  }

  at::Tensor plain_form(const Tensors& inputs) const override {
    return plain::attention_by_matmul(inputs[0], inputs[1], inputs[2], options_);
  }

  AttentionOptions options_;
};

}  // namespace

at::Tensor packed_cpu_attention(const at::Tensor& query, const at::Tensor& key, const at::Tensor& value,
                                const AttentionOptions& options) {
  const bool is_packed = options.layout.mask().defined() && !options.layout.holds_padding();
  // With dropout or a learnt bias, LibTorch keeps the attention weights, and no padded output.
  const bool suits_flash = options.dropout == 0 && !options.bias.defined() && query.numel() > 0 && key.numel() > 0 &&
                           query.is_floating_point() && key.dtype() == query.dtype() &&
                           value.dtype() == query.dtype() && !autocast_dtype(at::kCPU) &&
                           at::globalContext().userEnabledFlashSDP();
  return query.is_cpu() && is_packed && suits_flash
             ? run_operation(std::make_shared<PackedAttentionOperation>(options), {query, key, value})
             : at::Tensor();
}

}  // namespace stoker::fused
