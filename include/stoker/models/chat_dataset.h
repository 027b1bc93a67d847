#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include <stoker/data/dataset.h>
#include <stoker/models/chat.h>

namespace stoker::models {

struct ChatDatasetOptions {
  /// A longer chat loses its end.
  int64_t max_length = 1024;
  /// Fills each sample with as many whole chats as fit into `max_length`. It is for the Llama family, where no chat
  /// then sees another.
  bool packing = false;
};

struct ChatCounts {
  int64_t chats = 0;
  int64_t truncated_chats = 0;
  int64_t truncated_tokens = 0;
  /// These have no token to learn from, or none within `max_length`, and are left out.
  int64_t dropped_chats = 0;
  /// The template left something out of these.
  int64_t incomplete_chats = 0;
  /// These two count what is kept.
  int64_t tokens = 0;
  int64_t trained_tokens = 0;
};

/// Holds tokenized chats. Its samples have "input_ids" and "labels", and under `packing` "position_ids". Join them with
/// `pad_collator`.
class ChatDataset final : public SampleDataset {
 public:
  /// Throws a `DataError` if no chat has a token to learn from.
  ChatDataset(const ChatTemplate& chat_template, std::span<const Chat> chats, const ChatDatasetOptions& options = {});

  int64_t size() const override { return std::ssize(samples_); }
  Sample get(int64_t index, Rng& rng) const override;
  std::vector<int64_t> lengths() const override;

  const ChatCounts& counts() const { return counts_; }

 private:
  struct Tokens {
    std::vector<int32_t> ids;
    std::vector<bool> is_trained;
  };

  void pack(int64_t max_length);

  std::vector<Tokens> chats_;
  std::vector<std::vector<size_t>> samples_;  // Each lists its chats.
  bool is_packed_;
  ChatCounts counts_;
};

}  // namespace stoker::models
