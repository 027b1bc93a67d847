#include "kernels/plain.h"

#include <algorithm>
#include <limits>

#include <ATen/ATen.h>
#include <c10/core/GradMode.h>

#include <stoker/nn/recompute.h>

#include "runtime/device/widened.h"

namespace stoker::fused::plain {
namespace {

constexpr double kNever = -std::numeric_limits<double>::infinity();

/// `attend` takes the first six arguments of `scaled_dot_product_attention`.
template <class Attend>
at::Tensor attend_padded(const at::Tensor& query, const at::Tensor& key, const at::Tensor& value,
                         const AttentionOptions& options, const Attend& attend) {
  const PaddedAttention padded = padded_attention(query, key, options);
  const at::Tensor values =
      by_head(for_every_head(value, options), options.key_layout.value_or(options.layout), options.heads);
  const at::Tensor mixed =
      attend(padded.query, padded.key, values, padded.mask.defined() ? std::optional(padded.mask) : std::nullopt,
             options.dropout, padded.is_causal);
  return from_heads(mixed, options.layout);
}

at::Tensor rms_normalize(const at::Tensor& input, const Norm& norm) {
  // LibTorch's is one kernel on CUDA, if the input has the weight's dtype. On the CPU it would round differently.
  if (const at::ScalarType dtype = norm.weight.scalar_type();
      !input.is_cpu() && at::promote_types(input.scalar_type(), dtype) == dtype) {
    return at::rms_norm(input.to(dtype), norm.weight.sizes(), norm.weight, norm.epsilon).to(dtype);
  }
  const at::Tensor wide = widened(input);
  const at::Tensor unit = wide * (wide.square().mean(-1, /*keepdim=*/true) + norm.epsilon).rsqrt();
  return unit.to(norm.weight.scalar_type()) * norm.weight;
}

}  // namespace

at::Tensor activate(const at::Tensor& input, Activation activation) {
  switch (activation) {
    case Activation::Relu:
      return at::relu(input);
    case Activation::Gelu:
      return at::gelu(input);
    case Activation::GeluTanh:
      return at::gelu(input, "tanh");
    case Activation::Silu:
      return at::silu(input);
    case Activation::Tanh:
      return at::tanh(input);
    case Activation::None:
      break;
  }
  return input;
}

at::Tensor gradient_from_output(const at::Tensor& result, const at::Tensor& gradient, Activation activation) {
  if (activation == Activation::None) {
    return gradient;
  }
  return activation == Activation::Tanh ? at::tanh_backward(gradient, result)
                                        : at::threshold_backward(gradient, result, 0);
}

at::Tensor normalize(const at::Tensor& input, const Norm& norm) {
  if (!norm.is_rms) {
    return at::layer_norm(input, norm.weight.sizes(), norm.weight, norm.bias, norm.epsilon);
  }
  const at::Tensor scaled = rms_normalize(input, norm);
  return norm.bias.defined() ? scaled + norm.bias : scaled;
}

LossValue linear_cross_entropy(const at::Tensor& hidden, const at::Tensor& weight, const at::Tensor& labels,
                               const LinearLossOptions& options) {
  const auto loss_of = [weight, options](const at::Tensor& rows, const at::Tensor& targets) {
    return cross_entropy(at::linear(rows, weight, options.bias), targets,
                         {.ignore_index = options.ignore_index, .label_smoothing = options.label_smoothing});
  };
  const int64_t chunk = std::max<int64_t>(64, kScoresAtOnce / weight.size(0));
  if (hidden.size(0) <= chunk) {
    return loss_of(hidden, labels);
  }
  const at::Tensor counted = labels.ne(options.ignore_index);
  const at::Tensor count = counted.sum();
  at::Tensor mean;
  for (int64_t start = 0; start < hidden.size(0); start += chunk) {
    const at::Tensor targets = labels.slice(0, start, start + chunk);
    const at::Tensor own = recompute([=](const at::Tensor& rows) { return loss_of(rows, targets).loss; },
                                     hidden.slice(0, start, start + chunk));
    const at::Tensor share = own * counted.slice(0, start, start + chunk).sum() / count.clamp_min(1);
    mean = mean.defined() ? mean + share : share;
  }
  return {mean, count};
}

TopK linear_top_k(const at::Tensor& hidden, const at::Tensor& weight, int64_t k, const TopKOptions& options) {
  const c10::NoGradGuard no_grad;
  const int64_t rows = hidden.size(0);
  const int64_t chunk = std::max(k, kScoresAtOnce / std::max<int64_t>(rows, 1));
  TopK best{.scores = widened(hidden.new_full({rows, k}, kNever)), .ids = hidden.new_full({rows, k}, -1, at::kLong)};
  for (int64_t start = 0; start < weight.size(0); start += chunk) {
    const at::Tensor bias = options.bias.defined() ? options.bias.slice(0, start, start + chunk) : at::Tensor();
    at::Tensor scores = widened(at::linear(hidden, weight.slice(0, start, start + chunk), bias));
    scores.masked_fill_(scores.isnan(), kNever);
    const int64_t width = scores.size(1);
    if (options.excluded.defined()) {
      // Ids of other chunks go to a spare column.
      const at::Tensor places = options.excluded.to(at::kLong) - start;
      scores = at::constant_pad_nd(scores, {0, 1})
                   .scatter_(1, places.masked_fill(places.lt(0).logical_or(places.ge(width)), width), kNever)
                   .slice(1, 0, width);
    }
    const auto [top, places] = scores.topk(std::min(k, width), 1);
    const auto [merged, order] = at::cat({best.scores, top}, 1).sort(/*stable=*/true, 1, /*descending=*/true);
    best = {.scores = merged.slice(1, 0, k),
            .ids = at::cat({best.ids, places + start}, 1).gather(1, order.slice(1, 0, k))};
  }
  return {.scores = best.scores.contiguous(), .ids = best.ids};
}

at::Tensor by_head(const at::Tensor& tokens, const TokenLayout& layout, int64_t heads) {
  return layout.unpack(tokens).unflatten(2, {heads, tokens.size(1) / heads}).transpose(1, 2);
}

at::Tensor from_heads(const at::Tensor& padded, const TokenLayout& layout) {
  return layout.pack(padded.transpose(1, 2).flatten(2));
}

at::Tensor for_every_head(const at::Tensor& tokens, const AttentionOptions& options) {
  const int64_t heads = options.key_value_heads.value_or(options.heads);
  if (heads == options.heads) {
    return tokens;
  }
  return tokens.unflatten(1, {heads, 1, tokens.size(1) / heads}).expand({-1, -1, options.heads / heads, -1}).flatten(1);
}

PaddedAttention padded_attention(const at::Tensor& query, const at::Tensor& key, const AttentionOptions& options) {
  const TokenLayout& keys = options.key_layout ? *options.key_layout : options.layout;
  PaddedAttention padded{.query = by_head(query, options.layout, options.heads),
                         .key = by_head(for_every_head(key, options), keys, options.heads)};
  if (!keys.mask().defined() && !options.bias.defined() && !window_hides_keys(options)) {
    padded.is_causal = options.is_causal;
    return padded;
  }
  at::Tensor visible = keys.mask().defined() ? keys.mask().unsqueeze(1).unsqueeze(1) : at::Tensor();
  if (options.is_causal) {
    const at::Tensor earlier = query.new_ones({options.layout.length(), keys.length()}, at::kBool).tril();
    if (options.sliding_window) {
      earlier.triu_(1 - *options.sliding_window);
    }
    visible = visible.defined() ? visible.logical_and(earlier) : earlier;
  }
  const at::Tensor bias = options.bias.defined() ? options.bias.unsqueeze(0).to(query.scalar_type()) : at::Tensor();
  if (bias.defined() && visible.defined()) {
    padded.mask = at::where(visible, bias, kNever);
  } else {
    padded.mask = bias.defined() ? bias : visible;
  }
  return padded;
}

at::Tensor attention(const at::Tensor& query, const at::Tensor& key, const at::Tensor& value,
                     const AttentionOptions& options) {
  return attend_padded(query, key, value, options, [&](const auto&... tensors_and_settings) {
    return at::scaled_dot_product_attention(tensors_and_settings..., options.scale);
  });
}

at::Tensor attention_by_matmul(const at::Tensor& query, const at::Tensor& key, const at::Tensor& value,
                               const AttentionOptions& options) {
  return attend_padded(
      query, key, value, options,
      [&](const auto& q, const auto& k, const auto& v, auto mask, double /*dropout*/, bool is_causal) {
        if (mask && mask->scalar_type() == at::kBool) {
          mask = q.new_zeros(mask->sizes()).masked_fill(mask->logical_not(), kNever);
        }
        return std::get<0>(at::_scaled_dot_product_attention_math(q, k, v, mask, 0, is_causal, {}, options.scale));
      });
}

}  // namespace stoker::fused::plain
