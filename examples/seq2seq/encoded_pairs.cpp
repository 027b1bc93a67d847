#include "seq2seq/encoded_pairs.h"

#include <algorithm>
#include <numeric>

#include <ATen/TensorOperators.h>
#include <ATen/ops/scalar_tensor.h>
#include <ATen/ops/tensor.h>
#include <fmt/format.h>

namespace example {
namespace {

using stoker::models::Tokenizer;

struct Side {
  /// "source" or "target".
  std::string_view name;
  const std::vector<std::string>& texts;
  std::string prefix;
  int64_t max_length;
};

std::vector<std::vector<int64_t>> encode_side(const Pairs& pairs, const Side& side, const Tokenizer& tokenizer,
                                              const stoker::Logger& logger) {
  std::vector<std::vector<int64_t>> encoded;
  std::vector<int64_t> rows_with_unknowns;
  int64_t texts_cut = 0;
  int64_t tokens = 0;
  int64_t tokens_cut = 0;
  for (const std::string& text : side.texts) {
    std::vector<int64_t> ids = tokenizer.encode(side.prefix + text).ids;
    tokens += std::ssize(ids);
    if (std::ssize(ids) > side.max_length) {
      ++texts_cut;
      tokens_cut += std::ssize(ids) - side.max_length;
      ids = tokenizer.encode(side.prefix + text, {.max_length = side.max_length}).ids;
    }
    if (std::ranges::count(ids, tokenizer.special_ids().unk.value_or(-1)) > 0) {
      rows_with_unknowns.push_back(pairs.rows[encoded.size()]);
    }
    encoded.push_back(std::move(ids));
  }
  if (texts_cut > 0) {
    logger.warn(fmt::format("{}: {} of {} {}s were cut to {} tokens, which loses {} of {} tokens; see --max_{}_length",
                            pairs.origin, texts_cut, encoded.size(), side.name, side.max_length, tokens_cut, tokens,
                            side.name));
  }
  if (!rows_with_unknowns.empty()) {
    logger.warn(fmt::format("{}: {} of {} {}s have characters that the model has no token for, the first in row {}",
                            pairs.origin, rows_with_unknowns.size(), encoded.size(), side.name, rows_with_unknowns[0]));
  }
  return encoded;
}

}  // namespace

EncodedPairs::EncodedPairs(const Pairs& pairs, int64_t first_pair, const Tokenizer& tokenizer, const Task& task,
                           const stoker::Logger& logger)
    : first_pair_(first_pair),
      sources_(
          encode_side(pairs, {"source", pairs.sources, task.source_prefix, task.max_source_length}, tokenizer, logger)),
      targets_(encode_side(pairs, {"target", pairs.targets, "", task.max_target_length}, tokenizer, logger)) {}

stoker::Sample EncodedPairs::get(int64_t index, stoker::Rng& /*rng*/) const {
  const auto row = static_cast<size_t>(index);
  stoker::Sample sample = {{"input_ids", at::tensor(sources_[row], at::kLong)}};
  if (!targets_.empty()) {
    sample.set("labels", at::tensor(targets_[row], at::kLong));
    sample.set(kPairField, at::scalar_tensor(first_pair_ + index, at::kLong));
  }
  return sample;
}

std::vector<int64_t> EncodedPairs::lengths() const {
  std::vector<int64_t> lengths(sources_.size());
  for (size_t row = 0; row < lengths.size(); ++row) {
    lengths[row] = std::ssize(sources_[row]) + (targets_.empty() ? 0 : std::ssize(targets_[row]));
  }
  return lengths;
}

Workload EncodedPairs::workload() const {
  const std::vector<int64_t> tokens = lengths();
  return {.rows = size(), .tokens = std::reduce(tokens.begin(), tokens.end())};
}

int64_t EncodedPairs::longest_target() const {
  int64_t longest = 0;
  for (const std::vector<int64_t>& ids : targets_) {
    longest = std::max<int64_t>(longest, std::ssize(ids));
  }
  return longest;
}

Tokenizer learn_tokenizer(const Pairs& pairs, const Task& task, int64_t vocab_size) {
  std::vector<std::string> texts = pairs.targets;
  for (const std::string& source : pairs.sources) {
    texts.push_back(task.source_prefix + source);
  }
  return Tokenizer::from_texts(texts, {.vocab_size = vocab_size});
}

std::vector<std::string> decode_rows(const Tokenizer& tokenizer, const at::Tensor& ids) {
  std::vector<std::string> texts;
  for (const at::Tensor& row : ids.cpu().unbind()) {
    texts.push_back(tokenizer.decode(row.masked_select(row >= 0), {.skip_special_tokens = true}));
  }
  return texts;
}

}  // namespace example
