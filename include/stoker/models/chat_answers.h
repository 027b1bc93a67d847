#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include <stoker/models/chat.h>
#include <stoker/models/pretrained.h>
#include <stoker/train/callback.h>

namespace stoker::models {

struct AnswerOptions {
  /// What is unset comes from the model, except that there are up to 256 new tokens. The template's end of turn ends an
  /// answer too, unless you give end tokens.
  GenerationOptions generation{};
  int64_t batch_size = 16;
};

/// Generates the assistant's next message for each chat. If a chat ends with one, the answer is in place of that.
std::vector<std::string> answer(LanguageModel& model, const ChatTemplate& chat_template, std::span<const Chat> chats,
                                const AnswerOptions& options = {});

/// Answers a few chats after each evaluation, and shows them in the report and in TensorBoard as the text "samples".
class ChatSamplesCallback : public Callback {
 public:
  ChatSamplesCallback(std::shared_ptr<LanguageModel> model, ChatTemplate chat_template, std::vector<Chat> chats,
                      AnswerOptions options = {});

  void on_evaluate(const CallbackContext& context, const Metrics& metrics) override;

 private:
  std::shared_ptr<LanguageModel> model_;
  ChatTemplate template_;
  std::vector<Chat> chats_;
  AnswerOptions options_;
};

}  // namespace stoker::models
