#include <algorithm>
#include <cmath>

#include "kernels/cpu/device_kernels.h"
#include "kernels/cpu/dispatch.h"
#include "kernels/cpu/gemm.h"
#include "kernels/cpu/parallel.h"
#include "kernels/cpu/shared_sum.h"

namespace stoker::fused::cpu {
namespace {

/// Locates the tokens of one row that take part in attention.
struct TokenRun {
  int64_t first_token = 0;
  int64_t first_column = 0;
  int64_t count = 0;
};

/// Returns nothing if padding lies between the real tokens of a row.
std::optional<std::vector<TokenRun>> token_runs(const TokenLayout& layout, bool takes_padding) {
  const int64_t length = layout.length();
  const at::Tensor mask = takes_padding ? at::Tensor() : contiguous(layout.mask());
  std::vector<TokenRun> runs;
  for (int64_t row = 0, tokens = 0; row < layout.rows(); ++row) {
    TokenRun run{.first_token = row * length, .count = length};
    if (mask.defined()) {
      const bool* begin = mask.const_data_ptr<bool>() + (row * length);
      const bool* first = std::find(begin, begin + length, true);
      const bool* end = std::find(first, begin + length, false);
      if (std::find(end, begin + length, true) != begin + length) {
        return std::nullopt;
      }
      run.first_column = first < end ? first - begin : 0;
      run.first_token = layout.holds_padding() ? run.first_token + run.first_column : tokens;
      run.count = end - first;
    }
    tokens += runs.emplace_back(run).count;
  }
  return runs;
}

at::Tensor with_contiguous_features(const at::Tensor& tokens) {
  return widened(tokens.stride(1) == 1 ? tokens : tokens.contiguous());
}

class PackedAttention final : public AttentionKernel::Plan {
 public:
  PackedAttention(AttentionOptions options, std::vector<TokenRun> queries, std::vector<TokenRun> keys)
      : options_(std::move(options)),
        key_heads_(options_.key_value_heads.value_or(options_.heads)),
        queries_(std::move(queries)),
        keys_(std::move(keys)) {
    options_.bias.reset();
    work_before_.push_back(0);
    for (size_t row = 0; row < queries_.size(); ++row) {
      for (int64_t head = 0; head < key_heads_; ++head) {
        work_before_.push_back(work_before_.back() + (group() * (queries_[row].count + 8) * (keys_[row].count + 8)));
      }
    }
  }

  at::Tensor forward(const Tensors& inputs, const DropoutMask& dropout) const override {
    at::Tensor output = empty_floats(inputs[0].sizes());
    for_each_head(inputs, dropout, parts(), [&](const simd::Head& head, const Place& place, float* scratch) {
      cpu_kernels().attend(head, place.queries.in(output), scratch);
    });
    return in_dtype(output, product_dtype());
  }

  Tensors backward(const Tensors& inputs, const at::Tensor& gradient, const DropoutMask& dropout,
                   const std::vector<bool>& wanted) const override {
    const at::Tensor dense = with_contiguous_features(gradient);
    Tensors found = {empty_floats(inputs[0].sizes()), empty_floats(inputs[1].sizes()), empty_floats(inputs[2].sizes())};
    if (key_layout().holds_padding()) {
      found[1].zero_();
      found[2].zero_();
    }
    const int64_t count = wanted[3] ? SharedSum::affordable_parts(parts(), inputs[3]) : parts();
    const SharedSum of_bias(wanted[3] ? count : 0, wanted[3] ? inputs[3].sizes() : at::IntArrayRef());
    for_each_head(inputs, dropout, count, [&](const simd::Head& head, const Place& place, float* scratch) {
      const simd::HeadGradients gradients{
          .query = place.queries.in(found[0]),
          .key = place.keys.in(found[1]),
          .value = place.keys.in(found[2]),
          .bias = {wanted[3] ? of_bias.of(place.part) + place.in_bias : nullptr, key_layout().length()},
          .shares_keys = place.shares_keys};
      cpu_kernels().attend_backward(head, place.queries.of(dense), gradients, scratch);
    });
    found.push_back(wanted[3] ? of_bias.total() : at::Tensor());
    return found;
  }

 private:
  /// Names where one head of one row starts in a tensor of tokens.
  struct Corner {
    int64_t token;
    int64_t feature;

    simd::Rows of(const at::Tensor& tokens) const {
      return {floats_of(tokens) + (token * tokens.stride(0)) + feature, tokens.stride(0)};
    }
    simd::OutputRows in(const at::Tensor& tokens) const {
      return {mutable_floats_of(tokens) + (token * tokens.stride(0)) + feature, tokens.stride(0)};
    }
  };
  struct Place {
    Corner queries;
    Corner keys;
    int64_t in_bias;
    int64_t part;
    bool shares_keys;
  };

  int64_t group() const { return options_.heads / key_heads_; }
  const TokenLayout& key_layout() const { return options_.key_layout ? *options_.key_layout : options_.layout; }
  int64_t parts() const {
    return std::min<int64_t>(threads_for(4 * work_before_.back()), std::ssize(work_before_) - 1);
  }

  void for_each_head(const Tensors& inputs, const DropoutMask& dropout, int64_t count,
                     c10::function_ref<void(const simd::Head&, const Place&, float*)> work) const {
    const at::Tensor query = with_contiguous_features(inputs[0]);
    const at::Tensor key = with_contiguous_features(inputs[1]);
    const at::Tensor value = with_contiguous_features(inputs[2]);
    const at::Tensor bias = contiguous_floats(inputs[3]);
    const int64_t width = query.size(1) / options_.heads;
    const int64_t query_length = options_.layout.length();
    const int64_t key_length = key_layout().length();
    const auto first_head = [&](int64_t part) {
      return group() *
             (std::ranges::lower_bound(work_before_, work_before_.back() * part / count) - work_before_.begin());
    };
    run_parts(count, [&](int64_t part) {
      float* scratch = thread_scratch(cpu_kernels().attention_scratch(key_length, width));
      for (int64_t index = first_head(part), end = first_head(part + 1); index < end; ++index) {
        const int64_t head = index % options_.heads;
        const TokenRun queries = queries_[static_cast<size_t>(index / options_.heads)];
        const TokenRun keys = keys_[static_cast<size_t>(index / options_.heads)];
        const int64_t in_bias = (((head * query_length) + queries.first_column) * key_length) + keys.first_column;
        const Place place{.queries = {queries.first_token, head * width},
                          .keys = {keys.first_token, head / group() * width},
                          .in_bias = in_bias,
                          .part = part,
                          .shares_keys = head % group() > 0};
        work({.queries = queries.count,
              .keys = keys.count,
              .width = width,
              .query = place.queries.of(query),
              .key = place.keys.of(key),
              .value = place.keys.of(value),
              .scale = static_cast<float>(options_.scale.value_or(1 / std::sqrt(width))),
              .seen_by_first = options_.is_causal ? queries.first_column - keys.first_column + 1 : keys.count,
              .window = options_.sliding_window.value_or(0),
              .bias = {bias.defined() ? floats_of(bias) + in_bias : nullptr, key_length},
              .dropout = dropout,
              .first_dropout_row = index * query_length},
             place, scratch);
      }
    });
  }

  AttentionOptions options_;
  int64_t key_heads_;
  std::vector<TokenRun> queries_;
  std::vector<TokenRun> keys_;
  std::vector<int64_t> work_before_;  // One thread takes all the heads of a row that share a key.
};

std::unique_ptr<const AttentionKernel::Plan> plan_attention(const AttentionOptions& options) {
  auto query_runs = token_runs(options.layout, /*takes_padding=*/options.layout.holds_padding());
  auto key_runs = token_runs(options.key_layout ? *options.key_layout : options.layout, /*takes_padding=*/false);
  if (!query_runs || !key_runs) {
    return nullptr;
  }
  return std::make_unique<PackedAttention>(options, std::move(*query_runs), std::move(*key_runs));
}

}  // namespace

AttentionKernel attention_kernel() {
  return {.accepts = fit_cpu_gemm_mixed, .plan = plan_attention};
}

}  // namespace stoker::fused::cpu
