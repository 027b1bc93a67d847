#include "seq2seq/scores.h"

#include <algorithm>
#include <map>

#include <ATen/ops/arange.h>

#include <stoker/eval/text_metrics.h>

#include "seq2seq/encoded_pairs.h"

namespace example {
namespace {

/// The library's metric takes ids, so each text goes to it as one.
double error_rate_of_texts(const std::vector<std::string>& predictions, const std::vector<std::string>& targets) {
  const auto metric = stoker::token_error_rate({.decode = [&](std::span<const int64_t> ids) {
    const auto id = static_cast<size_t>(ids.front());
    return id < predictions.size() ? predictions[id] : targets[id - predictions.size()];
  }});
  const at::Tensor ids = at::arange(2 * std::ssize(predictions), at::kLong).view({2, -1, 1});
  stoker::ModelOutput output;
  output.predictions = ids[0];
  output.labels = ids[1];
  metric->update(output, {});
  return metric->compute().at("token_error_rate");
}

/// T5's tokenizer keeps no spacing, so no prediction is wrong by that alone.
bool have_same_words(const std::string& prediction, const std::string& target) {
  return prediction == target || error_rate_of_texts({prediction}, {target}) == 0;
}

}  // namespace

int64_t TextScores::add(const Pairs& pairs) {
  const int64_t first = std::ssize(entries_);
  for (size_t row = 0; row < pairs.targets.size(); ++row) {
    entries_.push_back({.source = pairs.sources[row], .target = pairs.targets[row]});
  }
  return first;
}

std::optional<std::vector<std::string>> TextScores::predictions_from(int64_t first) const {
  std::vector<std::string> predictions;
  for (auto entry = entries_.begin() + first; entry != entries_.end(); ++entry) {
    const std::optional<std::string>& prediction = entry->prediction;
    if (!prediction) {
      return std::nullopt;
    }
    predictions.push_back(*prediction);
  }
  return predictions;
}

void TextScores::update(const stoker::ModelOutput& output, const stoker::Batch& batch) {
  const at::Tensor pairs = batch[kPairField].cpu();
  for (int64_t row = 0; std::string& text : decode_rows(tokenizer_, output.predictions)) {
    scored_.push_back(static_cast<size_t>(pairs[row++].item<int64_t>()));
    entries_.at(scored_.back()).prediction = std::move(text);
  }
}

stoker::Metrics TextScores::compute() const {
  if (scored_.empty()) {
    return {};
  }
  std::vector<std::string> predictions;
  std::vector<std::string> targets;
  std::map<std::string_view, bool> is_right;  // By source, which may have several targets.
  for (const size_t pair : scored_) {
    const Entry& entry = entries_[pair];
    predictions.push_back(entry.prediction.value_or(""));
    targets.push_back(entry.target);
    is_right[entry.source] |= have_same_words(predictions.back(), entry.target);
  }
  const auto right = std::ranges::count_if(is_right, [](const auto& source) { return source.second; });
  return {{"bleu", stoker::corpus_bleu(predictions, targets)},
          {"exact_match", static_cast<double>(right) / static_cast<double>(is_right.size())},
          {"token_error_rate", error_rate_of_texts(predictions, targets)}};
}

std::optional<bool> TextScores::greater_is_better(std::string_view name) const {
  const bool is_mine = name == "bleu" || name == "exact_match" || name == "token_error_rate";
  return is_mine ? std::optional(name != "token_error_rate") : std::nullopt;
}

}  // namespace example
