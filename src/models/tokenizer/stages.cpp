#include "models/tokenizer/stages.h"

#include <stoker/core/error.h>

namespace stoker::models::tokenization {
namespace {

constexpr size_t kMostGrowth = 100;

size_t count_steps(const Part& sequence, std::string_view key) {
  size_t count = 0;
  for (const nlohmann::json& step : sequence.list(key)) {
    count += 1 + (step.is_object() ? count_steps(Part(step, sequence.name()), key) : 0);
  }
  return count;
}

}  // namespace

bool TokenModel::add_bytes(std::string_view word, size_t begin, size_t end, Subwords& tokens) const {
  for (size_t i = begin; i < end; ++i) {
    const std::optional<int64_t> id = vocabulary_.find(fmt::format("<0x{:02X}>", static_cast<unsigned char>(word[i])));
    if (!id) {
      tokens.resize(tokens.size() - (i - begin));
      return false;
    }
    tokens.push_back({*id, i, i + 1});
  }
  return true;
}

const nlohmann::json& sequence_steps(const Part& sequence, std::string_view key) {
  sequence.allow_only({key});
  // Each step may double the text, and a pre-tokenizer's runs within the one before.
  constexpr size_t kMaxSteps = 16;
  if (const size_t steps = count_steps(sequence, key); steps > kMaxSteps) {
    throw ArgumentError(fmt::format("the {} has {} steps, and the limit is {}", sequence.name(), steps, kMaxSteps));
  }
  return sequence.list(key);
}

std::string read_insertion(const Part& part, std::string_view key) {
  auto text = part.get<std::string>(key);
  if (text.size() > kMostGrowth) {
    throw ArgumentError(
        fmt::format("{} has {} bytes, and the limit is {}", part.describe(key), text.size(), kMostGrowth));
  }
  return text;
}

void check_growth(std::string_view stage, size_t bytes_before, size_t bytes_after) {
  if (bytes_after > kMostGrowth * (bytes_before + kMostGrowth)) {
    throw DataError(fmt::format("the tokenizer's {} makes the text more than {} times as long", stage, kMostGrowth));
  }
}

std::string read_character(const Part& part, std::string_view key) {
  auto character = part.get<std::string>(key);
  if (std::string_view rest = character; rest.empty() || take_character(rest) != character) {
    throw ArgumentError(fmt::format("{} must be one character", part.describe(key)));
  }
  return character;
}

}  // namespace stoker::models::tokenization
