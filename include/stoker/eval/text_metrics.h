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

/// Predictions and labels are token ids, rows by length. Negative ids are left out, as is the padding that a
/// `Seq2SeqTrainer` put after what it generated.
struct TextMetricOptions {
  /// Unset compares the ids themselves. A prediction for which it throws counts as an empty text.
  DecodeText decode{};
  /// A row is cut before the first of these.
  std::optional<int64_t> eos_token_id{};
  /// Left out wherever it stands.
  std::optional<int64_t> pad_token_id{};
};

/// "bleu": `corpus_bleu` of the texts, or the same figure over ids.
std::shared_ptr<Metric> bleu(const TextMetricOptions& options = {});

/// "exact_match": the share of rows that equal their label, from 0 to 1. White space around a text does not count.
std::shared_ptr<Metric> exact_match(const TextMetricOptions& options = {});

/// "token_error_rate": the insertions, deletions and substitutions that make the predictions into the labels, over the
/// labels' tokens. A text's tokens are what stands between its white space.
std::shared_ptr<Metric> token_error_rate(const TextMetricOptions& options = {});

/// From 0 to 100, with one reference for each prediction and sacreBLEU's defaults: cased, the 13a tokenisation, and
/// exponential smoothing.
double corpus_bleu(const std::vector<std::string>& predictions, const std::vector<std::string>& references);

}  // namespace stoker
