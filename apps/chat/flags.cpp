#include "chat/flags.h"

#include <cmath>
#include <map>
#include <utility>

#include <fmt/format.h>

#include <stoker/core/error.h>

#include "common/checks.h"
#include "common/command_line.h"
#include "common/embedding_size.h"
#include "common/hub_on_demand.h"
#include "common/program.h"
#include "common/words.h"

namespace app {
namespace {

using stoker::ArgumentError;

template <class Value>
Value choose(std::string_view flag, const std::string& text, const std::map<std::string, Value>& choices,
             std::string_view usual) {
  const std::string given = lower_case(text);
  if (!choices.contains(given)) {
    throw ArgumentError(fmt::format("{} must be {}, but is '{}'", flag, usual, given));
  }
  return choices.at(given);
}

std::map<std::string, std::optional<at::ScalarType>> float_dtypes() {
  return {{"", std::nullopt},          {"float32", at::kFloat}, {"fp32", at::kFloat},  {"bf16", at::kBFloat16},
          {"bfloat16", at::kBFloat16}, {"fp16", at::kHalf},     {"float16", at::kHalf}};
}

stoker::TrainingArguments defaults_for(const ChatFlags& flags) {
  constexpr int64_t kAnswersInReport = 4;
  if (flags.train.empty()) {
    return {.output_dir = "", .log_generated_texts = kAnswersInReport};
  }
  return {.output_dir = "runs/chat",
          .learning_rate = flags.trains_adapters() ? 3e-4 : 2e-5,
          .warmup_ratio = 0.03,
          .logging_steps = 10,
          .eval_strategy = flags.test_size == 0 && flags.eval.empty() ? stoker::IntervalStrategy::No
                                                                      : stoker::IntervalStrategy::Epoch,
          .save_steps = 100,
          .save_total_limit = 2,
          .stop_on_signal = true,
          .log_generated_texts = kAnswersInReport};
}

void check_combinations(const ChatFlags& flags, const CommandLine& command_line) {
  const auto require = [&](bool is_met, std::string_view condition, std::initializer_list<const char*> dependent) {
    for (const char* flag : dependent) {
      if (!is_met && command_line.was_given(flag)) {
        throw ArgumentError(fmt::format("{} applies only {}", flag, condition));
      }
    }
  };
  require(!flags.train.empty(), "with --train FILE", {"--test_size", "--save_dtype"});
  require(flags.eval.empty(), "without --eval", {"--test_size"});
  require(flags.adapter.is_on() && flags.load_adapter.empty(), "to new adapters, with --adapter lora",
          {"--adapter_rank", "--adapter_alpha", "--adapter_targets"});
  require(flags.train.empty() || flags.trains_adapters(), "to a frozen model, with --adapter lora", {"--base_dtype"});
  const bool has_chats = !flags.train.empty() || !flags.eval.empty();
  const bool evaluates = !flags.eval.empty() || (has_chats && flags.test_size != 0);
  const bool has_report = evaluates && !flags.args.output_dir.empty();
  require(has_chats, "with --train FILE or --eval FILE", {"--max_length", "--packing"});
  require(evaluates, "with chats to evaluate on", {"--answers"});
  require(has_report || flags.samples == 0, "with chats to evaluate on, and an --output_dir for the report",
          {"--log_generated_texts"});
  require(has_report || !(flags.answers + flags.prompt).empty(), "to answers, as with --prompt or --answers",
          {"--temperature", "--max_new_tokens"});
  require(has_chats || !flags.prompt.empty(), "with --train, --eval or --prompt",
          {"--chat_template_kwargs", "--split_special_tokens"});
  require(!flags.prompt.empty(), "with --prompt TEXT", {"--system"});
  require(!flags.gguf.empty(), "with --gguf FILE", {"--gguf_type"});
  if (flags.train.empty() && (flags.adapter.is_on() || flags.args.push_to_hub)) {
    throw ArgumentError("--adapter and --push_to_hub are for training, so they need --train FILE");
  }
}

void check(const ChatFlags& flags) {
  if (flags.model.empty() || (flags.train + flags.eval + flags.prompt + flags.gguf).empty()) {
    throw ArgumentError("give --model NAME_OR_FOLDER, with --train FILE, --eval FILE, --prompt TEXT or --gguf FILE");
  }
  if (flags.adapter.kind != "none" && flags.adapter.kind != "lora") {
    throw ArgumentError(fmt::format("--adapter must be none or lora, but is '{}'", flags.adapter.kind));
  }
  flags.adapter.check(flags.model, flags.args);
  if (!flags.load_adapter.empty() && !flags.train.empty()) {
    check_keeps_base_model(flags.model, flags.args);
  }
  check_at_least("--max_length", flags.max_length.value_or(2), 2);
  check_at_least("--max_new_tokens", flags.max_new_tokens.value_or(1), 1);
  if (const double fraction = flags.test_size.value_or(0); std::isnan(fraction) || fraction < 0 || fraction >= 1) {
    throw ArgumentError(fmt::format("--test_size must be at least 0 and below 1, but is {}", fraction));
  }
  if (!(flags.temperature >= 0)) {
    throw ArgumentError(fmt::format("--temperature must be at least 0, but is {}", flags.temperature));
  }
  flags.dtype_to_save();
  flags.type_of_gguf();
  for (const auto& [flag, path] : {std::pair("--gguf", flags.gguf), std::pair("--answers", flags.answers)}) {
    if (!path.empty()) {
      check_output_file(flag, path, {flags.train, flags.eval, flags.chat_template});
    }
  }
}

void add_flags(ChatFlags& flags, CommandLine& command_line) {
  command_line.add("--model", flags.model, "A name on the Hugging Face Hub, or a folder such as a run's output_dir.");
  command_line.add("--train", flags.train,
                   "Chats to train on: JSON Lines or Parquet with messages, or with prompt and completion.");
  command_line.add("--eval", flags.eval, "Chats to evaluate on.");
  command_line.add("--test_size", flags.test_size,
                   "Without --eval, this fraction is held out. Default: 5%, up to 500 chats.");
  command_line.add("--max_length", flags.max_length,
                   "Longer chats are cut to this many tokens. Default: 1024, or the model's most.");
  command_line.add("--packing", flags.packing,
                   "Fills each row of a batch with as many chats as fit into --max_length.");
  command_line.add("--chat_template", flags.chat_template, "A Jinja file to use in place of the model's template.");
  command_line.add("--chat_template_kwargs", flags.chat_template_kwargs,
                   R"(Variables for the template, such as '{"enable_thinking": false}'.)");
  command_line.add("--split_special_tokens", flags.split_special_tokens,
                   "Keeps it as text where a chat spells a special token, such as <|im_end|>.");
  command_line.add("--resize_token_embeddings", flags.resize_token_embeddings, kResizeHelp);
  command_line.add("--adapter", flags.adapter.kind,
                   "none trains every weight, at a rate of 2e-5. lora trains adapters, at 3e-4.");
  command_line.add("--adapter_rank", flags.adapter.rank, "LoRA's rank.");
  command_line.add("--adapter_alpha", flags.adapter.alpha, "LoRA's alpha. Default: the rank.");
  command_line.add("--adapter_targets", flags.adapter.targets,
                   "The layers to adapt, such as q_proj,v_proj. Default: all in the blocks.");
  command_line.add("--load_adapter", flags.load_adapter,
                   "A folder of peft's to load into --model, and to go on training.");
  command_line.add("--base_dtype", flags.base_dtype,
                   "Holds the frozen weights as float32, bf16, fp16 or int8. Default: as stored.");
  command_line.add("--save_dtype", flags.save_dtype, "Saves the model as float32, bf16 or fp16. Default: float32.");
  command_line.add("--prompt", flags.prompt, "A user's message, whose answer is printed at the end.");
  command_line.add("--system", flags.system, "A system message to put before --prompt.");
  command_line.add("--answers", flags.answers,
                   "A JSON Lines file for an answer to each evaluation chat. It adds eval_exact_match.");
  command_line.add("--max_new_tokens", flags.max_new_tokens,
                   "The most tokens in an answer. Default: 256, and 64 in the report.");
  command_line.add("--temperature", flags.temperature, "Above 0, answers are sampled. Otherwise they are greedy.");
  command_line.add("--gguf", flags.gguf, "A file for llama.cpp to write at the end.");
  command_line.add("--gguf_type", flags.gguf_type, "f16 or q8_0.");
}

}  // namespace

stoker::models::PretrainedOptions ChatFlags::load_options() const {
  auto dtypes = float_dtypes();
  dtypes["int8"] = at::kChar;
  const std::optional<at::ScalarType> dtype =
      train.empty() || trains_adapters() ? choose("--base_dtype", base_dtype, dtypes, "float32, bf16, fp16 or int8")
                                         : at::kFloat;
  return {.source = std::make_shared<HubOnDemand>(logger_for(args)),
          .logger = logger_for(args),
          .dtype = dtype == at::kChar ? std::nullopt : dtype,
          .load_in_8bit = dtype == at::kChar};
}

std::optional<at::ScalarType> ChatFlags::dtype_to_save() const {
  return choose("--save_dtype", save_dtype, float_dtypes(), "float32, bf16 or fp16");
}

stoker::models::GgufType ChatFlags::type_of_gguf() const {
  using stoker::models::GgufType;
  return choose<GgufType>("--gguf_type", gguf_type, {{"f16", GgufType::F16}, {"q8_0", GgufType::Q8_0}}, "f16 or q8_0");
}

std::optional<ChatFlags> read_chat_flags(int argc, char** argv) {
  ChatFlags flags;
  CommandLine command_line("Fine-tunes a chat model on conversations, answers with it, and writes it for llama.cpp.");
  add_flags(flags, command_line);
  const auto args = command_line.parse(argc, argv, [&] { return defaults_for(flags); });
  if (!args) {
    return std::nullopt;
  }
  flags.args = *args;
  flags.samples = std::exchange(flags.args.log_generated_texts, 0);  // A callback answers them, and not the Trainer.
  check(flags);
  check_combinations(flags, command_line);
  return flags;
}

}  // namespace app
