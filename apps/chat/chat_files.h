#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include <stoker/models/chat_dataset.h>

#include "chat/flags.h"

namespace app {

struct ChatSplits {
  std::vector<stoker::models::Chat> train{};
  std::vector<stoker::models::Chat> eval{};
  /// It changes if the training chats do.
  int64_t checksum = 0;
};

/// Reads --train and --eval, or else holds some training chats out.
ChatSplits read_chats(const ChatFlags& flags, const stoker::Logger& logger);

/// Tokenizes chats, and says what was cut or left out. `split` is "train" or "eval".
std::shared_ptr<stoker::models::ChatDataset> tokenize_chats(const std::vector<stoker::models::Chat>& chats,
                                                            const stoker::models::ChatTemplate& chat_template,
                                                            const stoker::models::ChatDatasetOptions& options,
                                                            const std::string& split, const stoker::Logger& logger);

/// Returns the first `most` chats whose prompts are shorter than `max_length`.
std::vector<stoker::models::Chat> chats_to_answer(const std::vector<stoker::models::Chat>& chats,
                                                  const stoker::models::ChatTemplate& chat_template, int64_t max_length,
                                                  size_t most = SIZE_MAX);

/// Writes each chat's last message beside its answer, and returns the fraction that match, apart from thoughts and
/// spaces at the ends.
double write_answers(const std::vector<stoker::models::Chat>& chats, const std::vector<std::string>& answers,
                     const std::string& path);

}  // namespace app
