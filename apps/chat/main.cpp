// stoker-chat: fine-tunes a chat model on conversations, answers with it, and writes it for llama.cpp.

#include <algorithm>
#include <chrono>
#include <filesystem>
#include <utility>

#include <fmt/format.h>

#include <stoker/hub/push_callback.h>
#include <stoker/models/auto_model.h>
#include <stoker/models/chat_answers.h>
#include <stoker/stoker.h>
#include <stoker/train/callbacks/adapters.h>
#include <stoker/train/callbacks/attention.h>

#include "chat/chat_files.h"
#include "common/checks.h"
#include "common/embedding_size.h"
#include "common/memory_checks.h"
#include "common/program.h"

namespace {

namespace models = stoker::models;
using app::ChatFlags;

/// Holds the model with the template that its chats are laid out by.
struct Assistant {
  std::shared_ptr<models::LanguageModel> model;
  /// It is null for a model of another family.
  models::LlamaImpl* llama;
  std::optional<models::ChatTemplate> chat_template{};
};

/// A template may print the date. That of the training file stays the same when a run is resumed on another day.
std::optional<std::time_t> date_of_training_file(const ChatFlags& flags) {
  std::error_code unknown;
  const auto written = std::filesystem::last_write_time(flags.train, unknown);
  if (unknown) {
    return std::nullopt;
  }
  // The two clocks' epochs are whole seconds apart, and not every standard library can convert between them.
  using std::chrono::seconds;
  const auto shift = std::chrono::system_clock::now().time_since_epoch() -
                     std::filesystem::file_time_type::clock::now().time_since_epoch();
  return (std::chrono::floor<seconds>(written.time_since_epoch()) + std::chrono::round<seconds>(shift)).count();
}

/// Whatever later runs the saved model must stop where a turn ends.
void stop_at_end_of_turn(const Assistant& assistant, const models::ChatTemplate& chat_template,
                         const stoker::Logger& logger) {
  const std::optional<int64_t> end = chat_template.end_of_turn_id();
  if (!end) {
    logger.warn("the chat template ends the assistant's turn with no special token, so the model cannot learn to stop");
  } else if (assistant.llama != nullptr) {
    stoker::GenerationOptions options = assistant.llama->generation_defaults();
    if (options.eos_token_id != end && std::ranges::count(options.other_eos_token_ids, *end) == 0) {
      options.other_eos_token_ids.push_back(*end);
      assistant.llama->set_generation_defaults(options);
    }
  }
}

Assistant load_assistant(const ChatFlags& flags, const stoker::Logger& logger) {
  const std::string own_template = flags.chat_template.empty() ? "" : stoker::read_text_file(flags.chat_template);
  const auto model = models::AutoModelForCausalLM::from_pretrained(flags.model, flags.load_options());
  Assistant assistant{model, model->as<models::LlamaImpl>()};
  if (assistant.llama == nullptr && (flags.packing || !flags.gguf.empty())) {
    throw stoker::ArgumentError(
        fmt::format("--packing and --gguf are for the Llama family, which '{}' is not of", flags.model));
  }
  if (!flags.chat_template.empty()) {
    model->set_tokenizer(model->tokenizer().with_chat_template(own_template));
  }
  if (flags.resize_token_embeddings) {
    app::give_every_token_a_row(*model);
  }
  const bool only_converts = (flags.train + flags.eval + flags.prompt).empty();
  if (!only_converts && model->tokenizer().chat_template().empty()) {
    throw stoker::ArgumentError(fmt::format(
        "'{}' has no chat template; choose an instruction-tuned model, or give --chat_template FILE", flags.model));
  }
  if (!model->tokenizer().chat_template().empty() && (!only_converts || !flags.chat_template.empty())) {
    assistant.chat_template.emplace(model->tokenizer(),
                                    models::ChatTemplateOptions{.variables = flags.chat_template_kwargs,
                                                                .split_special_tokens = flags.split_special_tokens,
                                                                .now = date_of_training_file(flags)});
    stop_at_end_of_turn(assistant, *assistant.chat_template, logger);
  }
  return assistant;
}

void add_adapters(const Assistant& assistant, const ChatFlags& flags) {
  if (!flags.load_adapter.empty()) {
    stoker::load_adapters(*assistant.model, flags.load_adapter);
  } else if (flags.adapter.is_on()) {
    flags.adapter.add_to(*assistant.model, flags.args.seed);
  } else if (!flags.train.empty()) {
    app::check_model_fits(app::count_parameters(*assistant.model).at("parameters"), flags.args,
                          "the model's size, or give --adapter lora");
  }
}

int64_t max_length_for(const models::LanguageModel& model, const ChatFlags& flags) {
  const int64_t longest = model.context_length().value_or(INT32_MAX);
  if (flags.max_length > longest) {
    throw stoker::ArgumentError(fmt::format("--max_length must be at most {} for '{}', but is {}", longest, flags.model,
                                            flags.max_length.value_or(0)));
  }
  return flags.max_length.value_or(std::min<int64_t>(longest, 1024));
}

models::AnswerOptions answer_options(const ChatFlags& flags, int64_t usual_length) {
  stoker::GenerationOptions generation{.max_new_tokens = flags.max_new_tokens.value_or(usual_length),
                                       .do_sample = flags.temperature > 0};
  if (flags.temperature > 0) {
    generation.temperature = flags.temperature;
  } else {
    generation.repetition_penalty = 1;  // A model's own penalty is meant for sampling, and would keep it from quoting.
  }
  return {.generation = generation, .batch_size = std::max<int64_t>(flags.args.per_device_eval_batch_size, 1)};
}

std::vector<std::shared_ptr<stoker::Callback>> callbacks_for(const Assistant& assistant,
                                                             const models::ChatTemplate& chat_template,
                                                             const std::vector<models::Chat>& eval,
                                                             const ChatFlags& flags) {
  std::vector<std::shared_ptr<stoker::Callback>> callbacks = {std::make_shared<stoker::hub::PushCallback>()};
  if (flags.args.log_attention_maps) {
    callbacks.push_back(std::make_shared<stoker::AttentionCallback>(stoker::AttentionCallbackOptions{
        .token_text = [tokenizer = chat_template.tokenizer()](int64_t id) { return tokenizer.decode(std::vector{id}); },
        .model_name = flags.model}));
  }
  if (flags.args.output_dir.empty()) {
    return callbacks;
  }
  callbacks.push_back(std::make_shared<models::ChatSamplesCallback>(
      assistant.model, chat_template,
      app::chats_to_answer(eval, chat_template, max_length_for(*assistant.model, flags),
                           static_cast<size_t>(flags.samples)),
      answer_options(flags, 64)));
  if (flags.trains_adapters()) {
    callbacks.push_back(std::make_shared<stoker::SaveAdaptersCallback>(
        stoker::SaveAdaptersOptions{.base_model_name_or_path = flags.model, .task_type = "CAUSAL_LM"}));
  }
  return callbacks;
}

/// `counts` gets what truncation did.
stoker::TrainerConfig trainer_config(const Assistant& assistant, const models::ChatTemplate& chat_template,
                                     const app::ChatSplits& chats, const ChatFlags& flags, stoker::Metrics& counts) {
  const models::ChatDatasetOptions options{.max_length = max_length_for(*assistant.model, flags),
                                           .packing = flags.packing};
  const auto tokenize = [&](const std::vector<models::Chat>& own, const std::string& split) {
    auto dataset = app::tokenize_chats(own, chat_template, options, split, app::logger_for(flags.args));
    counts[split + "_truncated_chats"] = static_cast<double>(dataset->counts().truncated_chats);
    counts[split + "_dropped_chats"] = static_cast<double>(dataset->counts().dropped_chats);
    return dataset;
  };
  assistant.model->set_trains_without_logits(flags.args.label_smoothing_factor == 0);
  assistant.model->set_evaluates_without_logits(flags.args.label_smoothing_factor == 0);
  assistant.model->set_save_dtype(flags.dtype_to_save());
  stoker::TrainerConfig config{.model = stoker::from_module(assistant.model),
                               .args = flags.args,
                               .data_collator = stoker::pad_collator(chat_template.tokenizer().pad_options()),
                               .metrics = {stoker::perplexity()},
                               .callbacks = callbacks_for(assistant, chat_template, chats.eval, flags)};
  if (!chats.train.empty()) {
    config.train_dataset = tokenize(chats.train, "train");
    config.resume_settings = {
        {"max_length", options.max_length},
        {"packing", flags.packing},
        {"split_special_tokens", flags.split_special_tokens},
        {"template_checksum",
         app::add_to_checksum(0, chat_template.tokenizer().chat_template() + flags.chat_template_kwargs)},
        {"train_checksum", chats.checksum},
        {"model_checksum", app::weights_checksum(*config.model, assistant.model->load_report().missing)}};
  }
  if (!chats.eval.empty()) {
    config.eval_dataset = tokenize(chats.eval, "eval");
  }
  return config;
}

/// Returns false if the run was interrupted.
bool train_and_score(const Assistant& assistant, const models::ChatTemplate& chat_template,
                     const app::ChatSplits& chats, const ChatFlags& flags) {
  stoker::Metrics counts = app::count_parameters(*assistant.model);
  stoker::Trainer trainer(trainer_config(assistant, chat_template, chats, flags, counts));
  std::vector<models::Chat> questions;
  if (!flags.answers.empty()) {
    questions = app::chats_to_answer(chats.eval, chat_template, max_length_for(*assistant.model, flags));
    if (const size_t left_out = chats.eval.size() - questions.size(); left_out > 0) {
      trainer.logger().warn(fmt::format("--answers leaves out {} chats whose prompts fill --max_length", left_out));
    }
  }
  if (!chats.train.empty()) {
    trainer.logger().info(fmt::format("training {:.0f} of {:.0f} parameters", counts.at("trainable_parameters"),
                                      counts.at("parameters")));
  }
  std::optional<stoker::Metrics> metrics =
      chats.train.empty() ? trainer.evaluate() : app::train_and_evaluate(trainer, !chats.eval.empty());
  if (!metrics) {
    return false;
  }
  metrics->merge(counts);
  if (!flags.answers.empty() && trainer.state().is_world_process_zero) {
    const auto answers = models::answer(*assistant.model, chat_template, questions, answer_options(flags, 256));
    (*metrics)["eval_exact_match"] = app::write_answers(questions, answers, flags.answers);
  }
  trainer.save_metrics(*metrics);
  for (const char* name : {"eval_loss", "eval_exact_match"}) {
    if (metrics->contains(name)) {
      app::say(trainer, fmt::format("{} {:.4f}", name, metrics->at(name)));
    }
  }
  if (!chats.train.empty() && !flags.args.output_dir.empty()) {
    if (!flags.trains_adapters() && flags.args.overwrite_output_dir) {
      app::remove_leftovers(trainer, {"adapters"});
    }
    app::say(trainer, "saved " + flags.args.output_dir);
  }
  return true;
}

models::Chat prompt_as_chat(const ChatFlags& flags) {
  models::Chat chat{.messages = {{"user", flags.prompt}}, .origin = "--prompt"};
  if (!flags.system.empty()) {
    chat.messages.insert(chat.messages.begin(), {"system", flags.system});
  }
  return chat;
}

void answer_prompt(const Assistant& assistant, const models::ChatTemplate& chat_template, const ChatFlags& flags) {
  const std::vector chats = {prompt_as_chat(flags)};
  assistant.model->to(stoker::select_device(flags.args.device));
  fmt::print("{}\n", stoker::printable(
                         models::answer(*assistant.model, chat_template, chats, answer_options(flags, 256)).front()));
}

void run(const ChatFlags& flags) {
  // The chats come first, so that a mistake in one is found before a download.
  const stoker::Logger logger = app::logger_for(flags.args);
  const app::ChatSplits chats = app::read_chats(flags, logger);
  stoker::set_seed(flags.args.seed);
  const Assistant assistant = load_assistant(flags, logger);
  add_adapters(assistant, flags);
  if (!flags.gguf.empty()) {
    models::check_gguf(*assistant.llama);
  }
  if (assistant.chat_template && !flags.prompt.empty()) {
    assistant.chat_template->render(prompt_as_chat(flags), /*add_generation_prompt=*/true);  // It may refuse --system.
  }
  const bool has_chats = !chats.train.empty() || !chats.eval.empty();
  if (assistant.chat_template && has_chats && !train_and_score(assistant, *assistant.chat_template, chats, flags)) {
    return;
  }
  if (flags.args.ddp_enabled && !stoker::is_main_process()) {
    return;
  }
  if (!flags.gguf.empty()) {
    models::save_gguf(
        *assistant.llama, flags.gguf,
        {.type = flags.type_of_gguf(), .name = std::filesystem::path(flags.gguf).stem().string(), .logger = logger});
    fmt::print("saved {}\n", stoker::printable(flags.gguf));
  }
  if (assistant.chat_template && !flags.prompt.empty()) {
    answer_prompt(assistant, *assistant.chat_template, flags);
  }
}

}  // namespace

int main(int argc, char** argv) {
  return app::guarded([&] {
    if (const std::optional<ChatFlags> flags = app::read_chat_flags(argc, argv)) {
      run(*flags);
    }
  });
}
