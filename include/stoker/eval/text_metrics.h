#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include <stoker/eval/metric.h>

namespace stoker {

/// Turns token ids into text, as a tokenizer's `decode` does.
using DecodeText = std::function<std::string(std::span<const int64_t> ids)>;

/// Predictions and labels are token ids of shape [rows, length]. Negative ids are ignored, and so is the padding that a
/// `Seq2SeqTrainer` adds after the generated tokens.
struct TextMetricOptions {
  /// If this is unset, the ids themselves are compared. A prediction for which it throws counts as an empty text.
  DecodeText decode{};
  /// Each row is truncated before its first EOS token.
  std::optional<int64_t> eos_token_id{};
  /// This token is ignored wherever it occurs.
  std::optional<int64_t> pad_token_id{};
  /// These end a row too.
  std::vector<int64_t> other_eos_token_ids{};
};

/// Reports "bleu", which is `corpus_bleu` of the texts, or the same score over ids.
std::shared_ptr<Metric> bleu(const TextMetricOptions& options = {});

/// Reports "exact_match", the fraction of rows that equal their label, from 0 to 1. Whitespace around a text is
/// ignored.
std::shared_ptr<Metric> exact_match(const TextMetricOptions& options = {});

/// Reports "token_error_rate", the edit distance (insertions, deletions and substitutions) from the predictions to the
/// labels, divided by the number of label tokens. A text is split into tokens at whitespace.
std::shared_ptr<Metric> token_error_rate(const TextMetricOptions& options = {});

/// Returns BLEU from 0 to 100, with one reference for each prediction. It uses sacreBLEU's defaults: case-sensitive
/// matching, the 13a tokenizer and exponential smoothing.
double corpus_bleu(const std::vector<std::string>& predictions, const std::vector<std::string>& references);

}  // namespace stoker
