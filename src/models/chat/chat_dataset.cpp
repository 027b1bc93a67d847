#include <algorithm>
#include <map>
#include <numeric>

#include <ATen/ops/tensor.h>
#include <fmt/format.h>

#include <stoker/core/error.h>
#include <stoker/core/model_output.h>
#include <stoker/models/chat_dataset.h>

namespace stoker::models {

ChatDataset::ChatDataset(const ChatTemplate& chat_template, std::span<const Chat> chats,
                         const ChatDatasetOptions& options)
    : is_packed_(options.packing), counts_{.chats = std::ssize(chats)} {
  for (const Chat& chat : chats) {
    const EncodedChat encoded = chat_template.encode(chat, options.max_length);
    counts_.truncated_chats += encoded.num_truncated > 0 ? 1 : 0;
    counts_.truncated_tokens += encoded.num_truncated;
    counts_.incomplete_chats += encoded.is_incomplete ? 1 : 0;
    Tokens tokens;
    for (size_t i = 0; i < encoded.ids.size(); ++i) {
      tokens.ids.push_back(static_cast<int32_t>(encoded.ids[i]));
      tokens.is_trained.push_back(encoded.labels[i] != kIgnoreIndex);
    }
    const auto trained = std::count(tokens.is_trained.begin(), tokens.is_trained.end(), true);
    if (trained == 0) {
      ++counts_.dropped_chats;
      continue;
    }
    counts_.tokens += std::ssize(tokens.ids);
    counts_.trained_tokens += trained;
    samples_.push_back({chats_.size()});
    chats_.push_back(std::move(tokens));
  }
  if (chats_.empty()) {
    throw DataError(fmt::format(
        "none of the {} chats has a message with the role 'assistant' to learn from{}", chats.size(),
        counts_.truncated_chats > 0 ? fmt::format(" within max_length, which is {}", options.max_length) : ""));
  }
  if (is_packed_) {
    pack(options.max_length);
  }
}

/// This is best-fit decreasing: the longest chat first, into the fullest sample that has room for it.
void ChatDataset::pack(int64_t max_length) {
  std::vector<size_t> order(chats_.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [this](size_t chat) { return chats_[chat].ids.size(); });
  samples_.clear();
  std::multimap<int64_t, size_t> by_room;
  for (const size_t chat : order) {
    const int64_t length = std::ssize(chats_[chat].ids);
    auto fitting = by_room.lower_bound(length);
    if (fitting == by_room.end()) {
      fitting = by_room.emplace(max_length, samples_.size());
      samples_.emplace_back();
    }
    samples_[fitting->second].push_back(chat);
    by_room.emplace(fitting->first - length, fitting->second);
    by_room.erase(fitting);
  }
}

Sample ChatDataset::get(int64_t index, Rng& /*rng*/) const {
  std::vector<int64_t> ids;
  std::vector<int64_t> labels;
  std::vector<int64_t> positions;
  for (const size_t chat : samples_.at(static_cast<size_t>(index))) {
    const Tokens& tokens = chats_[chat];
    for (size_t i = 0; i < tokens.ids.size(); ++i) {
      ids.push_back(tokens.ids[i]);
      labels.push_back(tokens.is_trained[i] ? ids.back() : kIgnoreIndex);
      positions.push_back(static_cast<int64_t>(i));
    }
  }
  Sample sample = {{"input_ids", at::tensor(ids, at::kLong)}, {"labels", at::tensor(labels, at::kLong)}};
  if (is_packed_) {
    sample.set("position_ids", at::tensor(positions, at::kLong));
  }
  return sample;
}

std::vector<int64_t> ChatDataset::lengths() const {
  std::vector<int64_t> lengths;
  for (const std::vector<size_t>& sample : samples_) {
    int64_t& length = lengths.emplace_back();
    std::ranges::for_each(sample, [&](size_t chat) { length += std::ssize(chats_[chat].ids); });
  }
  return lengths;
}

}  // namespace stoker::models
