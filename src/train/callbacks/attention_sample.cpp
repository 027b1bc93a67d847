#include "train/callbacks/attention_sample.h"

#include <ATen/ops/arange.h>
#include <ATen/ops/tensor.h>
#include <ATen/ops/zeros.h>
#include <fmt/format.h>

#include <stoker/core/error.h>

namespace stoker {
namespace {

constexpr int64_t kQueriesAtOnce = 256;

/// A field of the usual name that has another shape is not the one that is meant.
at::Tensor token_field(const Batch& batch, const std::optional<std::string>& given, std::string_view usual) {
  const at::Tensor field = given ? batch[*given] : batch.find(usual);
  if (given && field.dim() != 2) {
    throw DataError(
        fmt::format("attention maps need '{}' as samples by positions, but it is {}", *given, describe(field)));
  }
  return field.defined() && field.dim() == 2 && field.size(0) > 0 ? field : at::Tensor();
}

std::vector<int64_t> first_row_of(const at::Tensor& field) {
  const at::Tensor row = field[0].to(at::kCPU, at::kLong).contiguous();
  return {row.const_data_ptr<int64_t>(), row.const_data_ptr<int64_t>() + row.numel()};
}

at::Tensor as_index(const std::vector<int64_t>& positions) {
  return at::tensor(positions, at::kLong);
}

/// For a model that masks its padding by itself: 1 from the first to the last key that any query sees.
std::vector<int64_t> mask_shown_by(const LayerAttention& attention, int64_t max_heads) {
  const int64_t length = attention.num_keys();
  const at::Tensor seen = at::zeros({length}, at::kBool);
  for (const at::Tensor& queries : at::arange(length, at::kLong).split(kQueriesAtOnce)) {
    seen.logical_or_(attention.excerpt(max_heads, queries).gt(0).flatten(0, 1).any(0).cpu());
  }
  const at::Tensor inside = seen.cumsum(0).gt(0).logical_and(seen.flip(0).cumsum(0).flip(0));
  return seen.any().item<bool>() ? first_row_of(inside.unsqueeze(0)) : std::vector<int64_t>();
}

}  // namespace

AttentionSample::AttentionSample(const Batch& batch, const AttentionCallbackOptions& options) : options_(&options) {
  const at::Tensor ids = token_field(batch, options.input_name, batch.contains("input_ids") ? "input_ids" : "inputs");
  if (ids.defined() && at::isIntegralType(ids.scalar_type(), /*includeBool=*/false)) {
    ids_ = first_row_of(ids);
    num_samples_ = ids.size(0);
  } else if (options.input_name) {
    throw DataError(
        fmt::format("attention maps need token ids in '{}', but it is {}", *options.input_name, describe(ids)));
  }
  if (const at::Tensor mask = token_field(batch, options.mask_name, "attention_mask"); mask.defined()) {
    mask_ = first_row_of(mask.ne(0));
    num_samples_ = mask.size(0);
  }
}

AttentionSample::Side AttentionSample::side_of(int64_t length, const std::vector<int64_t>& mask,
                                               bool is_of_batch) const {
  Side side{.positions = {}, .has_tokens = is_of_batch && std::ssize(ids_) == length};
  for (int64_t position = 0; position < length; ++position) {
    if (std::ssize(mask) != length || mask[position] != 0) {
      side.positions.push_back(position);
    }
  }
  if (std::ssize(side.positions) > options_->max_tokens) {
    side.positions.resize(options_->max_tokens);
    side.is_truncated = true;
  }
  return side;
}

std::vector<std::string> AttentionSample::labels_of(const Side& side) const {
  std::vector<std::string> labels;
  for (const int64_t position : side.positions) {
    const int64_t number = side.has_tokens ? ids_[position] : position;
    labels.push_back(side.has_tokens && options_->token_text ? options_->token_text(number) : std::to_string(number));
  }
  return labels;
}

std::vector<AttentionMap> AttentionSample::maps_of(const LayerAttention& attention) const {
  if (attention.num_samples() == 0 || attention.num_queries() == 0) {
    return {};
  }
  // A layer may attend over something other than the batch's tokens, such as windows, or with a class token added.
  const bool is_of_batch = attention.num_samples() == num_samples_;
  std::vector<int64_t> mask = is_of_batch ? mask_ : std::vector<int64_t>();
  if (attention.num_queries() == attention.num_keys() && std::ssize(mask) != attention.num_keys()) {
    mask = mask_shown_by(attention, options_->max_heads);
  }
  const Side queries = side_of(attention.num_queries(), mask, is_of_batch);
  const Side keys = side_of(attention.num_keys(), mask, is_of_batch);
  if (queries.positions.empty() || keys.positions.empty()) {
    return {};
  }
  const at::Tensor weights = attention.excerpt(options_->max_heads, as_index(queries.positions))
                                 .cpu()
                                 .index_select(2, as_index(keys.positions));
  const std::vector<std::string> query_tokens = labels_of(queries);
  const std::vector<std::string> key_tokens = labels_of(keys);
  std::vector<AttentionMap> maps;
  maps.reserve(weights.size(0));
  for (int64_t head = 0; head < weights.size(0); ++head) {
    maps.push_back({.weights = weights[head],
                    .head = head,
                    .query_tokens = query_tokens,
                    .key_tokens = key_tokens,
                    .is_truncated = queries.is_truncated || keys.is_truncated});
  }
  return maps;
}

}  // namespace stoker
