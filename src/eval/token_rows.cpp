#include "eval/token_rows.h"

#include <algorithm>
#include <span>

#include <fmt/format.h>

#include <stoker/core/error.h>

namespace stoker {
namespace {

bool holds_token_rows(const at::Tensor& ids, int64_t rows) {
  return at::isIntegralType(ids.scalar_type(), /*includeBool=*/false) && ids.dim() == 2 && ids.size(0) == rows;
}

at::Tensor ids_on_host(const at::Tensor& ids) {
  return ids.defined() ? ids.cpu().to(at::kLong).contiguous() : ids;
}

std::vector<int64_t> kept_ids(const at::Tensor& ids, int64_t row, int64_t length, const TextMetricOptions& options) {
  const std::span<const int64_t> all(ids.const_data_ptr<int64_t>() + (row * ids.size(1)),
                                     static_cast<size_t>(std::clamp<int64_t>(length, 0, ids.size(1))));
  std::vector<int64_t> kept;
  for (const int64_t id : all) {
    if (id >= 0 && (id == options.eos_token_id || std::ranges::count(options.other_eos_token_ids, id) > 0)) {
      break;
    }
    if (id >= 0 && id != options.pad_token_id) {
      kept.push_back(id);
    }
  }
  return kept;
}

}  // namespace

void require_token_rows(const ModelOutput& output, std::string_view user) {
  const int64_t rows = output.predictions.dim() > 0 ? output.predictions.size(0) : 0;
  if (!holds_token_rows(output.predictions, rows) ||
      (output.labels.defined() && !holds_token_rows(output.labels, rows))) {
    throw ModelError(fmt::format(
        "{} needs predictions and labels that are token ids of rows by length, but got {}{}", user, describe(output),
        output.predictions.is_floating_point() ? "; use a Seq2SeqTrainer with predict_with_generate" : ""));
  }
}

std::vector<TokenPair> token_pairs(const ModelOutput& output, const TextMetricOptions& options, std::string_view user) {
  require_token_rows(output, user);
  const int64_t rows = output.predictions.size(0);
  const at::Tensor predictions = ids_on_host(output.predictions);
  const at::Tensor labels = ids_on_host(output.labels);
  const at::Tensor lengths = ids_on_host(output.extras.find(kGeneratedLengths));
  const bool has_lengths = lengths.defined() && lengths.numel() == rows;
  std::vector<TokenPair> pairs;
  for (int64_t row = 0; row < rows; ++row) {
    const int64_t length = has_lengths ? lengths.const_data_ptr<int64_t>()[row] : INT64_MAX;
    pairs.push_back({.prediction = kept_ids(predictions, row, length, options),
                     .label = labels.defined() ? kept_ids(labels, row, INT64_MAX, options) : std::vector<int64_t>()});
  }
  return pairs;
}

}  // namespace stoker
