#include <algorithm>
#include <utility>

#include <ATen/ops/tensor.h>
#include <fmt/format.h>

#include <stoker/models/chat_answers.h>
#include <stoker/runtime/random.h>
#include <stoker/train/trainer.h>

#include "core/messages/range.h"
#include "eval/generation/settings.h"
#include "io/charts/label.h"
#include "models/generation_config.h"
#include "runtime/device/transfer.h"

namespace stoker::models {
namespace {

bool ends_with_answer(const Chat& chat) {
  return chat.messages.size() > 1 && chat.messages.back().role == "assistant";
}

GenerationOptions options_for_answers(const LanguageModel& model, const ChatTemplate& chat_template,
                                      GenerationOptions given) {
  GenerationOptions usual{.max_new_tokens = 256};
  std::vector<int64_t> ends = end_tokens(model.generation_defaults());
  if (const auto end = chat_template.end_of_turn_id(); end && std::ranges::count(ends, *end) == 0) {
    ends.push_back(*end);
  }
  set_end_tokens(usual, ends);
  return with_fallback(std::move(given), usual);
}

}  // namespace

std::vector<std::string> answer(LanguageModel& model, const ChatTemplate& chat_template, std::span<const Chat> chats,
                                const AnswerOptions& options) {
  const auto batch_size = static_cast<size_t>(Range::at_least(1).check("batch_size", options.batch_size));
  const GenerationOptions generation = options_for_answers(model, chat_template, options.generation);
  const std::vector<int64_t> ends = end_tokens(generation);
  const Collator collate = pad_collator(chat_template.tokenizer().pad_options());
  Rng unused(0);
  std::vector<std::string> answers;
  for (size_t first = 0; first < chats.size(); first += batch_size) {
    std::vector<Sample> prompts;
    for (Chat chat : chats.subspan(first, std::min(batch_size, chats.size() - first))) {
      chat.messages.resize(chat.messages.size() - (ends_with_answer(chat) ? 1 : 0));
      prompts.push_back({{"input_ids", at::tensor(chat_template.encode_prompt(chat), at::kLong)}});
    }
    const Batch batch =
        upload(collate(prompts, unused), model.parameters().front().device(), /*through_pinned_memory=*/false);
    const Generated generated = generate(model, batch, generation);
    for (int64_t row = 0; row < generated.tokens.size(0); ++row) {
      std::span tokens(generated.tokens[row].const_data_ptr<int64_t>(),
                       static_cast<size_t>(generated.lengths[row].item<int64_t>()));
      tokens = tokens.first(tokens.size() - (!tokens.empty() && std::ranges::count(ends, tokens.back()) > 0 ? 1 : 0));
      answers.push_back(chat_template.tokenizer().decode(tokens, {.skip_special_tokens = true}));
    }
  }
  return answers;
}

ChatSamplesCallback::ChatSamplesCallback(std::shared_ptr<LanguageModel> model, ChatTemplate chat_template,
                                         std::vector<Chat> chats, AnswerOptions options)
    : model_(std::move(model)),
      template_(std::move(chat_template)),
      chats_(std::move(chats)),
      options_(std::move(options)) {}

void ChatSamplesCallback::on_evaluate(const CallbackContext& context, const Metrics& /*metrics*/) {
  if (!context.state.is_world_process_zero || chats_.empty()) {
    return;
  }
  // Sampling must not move the generator that training draws from.
  AnswerOptions options = options_;
  Rng rng(static_cast<uint64_t>(context.args.seed));
  options.generation.generator = options.generation.generator.value_or(make_generator(rng));
  const std::vector<std::string> answers = answer(*model_, template_, chats_, options);
  std::string text;
  const auto add_line = [&](std::string_view title, std::string_view content) {
    constexpr size_t kMaxCharacters = 1000;
    text += fmt::format("{:<10}{}\n", title, printable_label(content, kMaxCharacters));
  };
  for (size_t i = 0; i < chats_.size(); ++i) {
    const std::vector<Message>& messages = chats_[i].messages;
    const bool has_expected = ends_with_answer(chats_[i]);
    text += i > 0 ? "\n" : "";
    add_line("prompt", messages[messages.size() - (has_expected ? 2 : 1)].content);
    if (has_expected) {
      add_line("expected", messages.back().content);
    }
    add_line("answer", answers[i]);
  }
  context.trainer.log_text("samples", text);
}

}  // namespace stoker::models
