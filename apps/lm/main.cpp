// stoker-lm: trains a small GPT on a text, character by character, or fine-tunes a causal model on it.

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <utility>

#include <fmt/format.h>

#include <stoker/hub/push_callback.h>
#include <stoker/models/auto_model.h>
#include <stoker/models/gpt2.h>
#include <stoker/models/llama.h>
#include <stoker/stoker.h>
#include <stoker/train/callbacks/attention.h>

#include "common/command_line.h"
#include "common/embedding_size.h"
#include "common/hub_on_demand.h"
#include "common/memory_checks.h"
#include "common/program.h"
#include "lm/corpus.h"

namespace {

using stoker::models::Gpt2;
using stoker::models::Gpt2Config;
using stoker::models::LanguageModel;

struct Flags {
  std::string text{};
  std::string model{};
  int64_t layers = 4;
  int64_t heads = 4;
  int64_t width = 128;
  int64_t context = 64;
  double dropout = 0.0;
  int64_t sample_length = 500;
  bool resize_token_embeddings = false;
};

/// These follow Hugging Face's defaults where possible, so that a recipe means the same here as there.
stoker::TrainingArguments default_arguments(const Flags& flags) {
  const bool is_pretrained = !flags.model.empty();  // Its logits are large: a score for each of 50,257 tokens.
  return {.output_dir = "runs/lm",
          .per_device_train_batch_size = is_pretrained ? 8 : 12,
          .per_device_eval_batch_size = is_pretrained ? 8 : 32,
          .learning_rate = is_pretrained ? 5e-5 : 1e-3,
          .logging_steps = is_pretrained ? 10.0 : 100.0,
          .label_names = {"shift_labels"},
          .stop_on_signal = true};
}

/// GPT-2's 0.02 suits its width of 768. Keeping each layer's gain the same lets a narrow model learn sooner.
double initial_deviation(int64_t width) {
  return 0.02 * std::sqrt(768 / static_cast<double>(std::max<int64_t>(width, 1)));
}

Gpt2Config new_config(const Flags& flags, const app::Corpus& corpus) {
  return {.vocab_size = std::ssize(corpus.vocabulary()),
          .n_positions = flags.context,
          .n_embd = flags.width,
          .n_layer = flags.layers,
          .n_head = flags.heads,
          .resid_pdrop = flags.dropout,
          .embd_pdrop = flags.dropout,
          .attn_pdrop = flags.dropout,
          .initializer_range = initial_deviation(flags.width)};
}

/// Holds what the checks and a resume need to know of a model.
struct Shape {
  int64_t layers = 0;
  int64_t width = 0;
  int64_t heads = 0;
  int64_t vocab_size = 0;
  double dropout = 0;
};

Shape shape_of(const Gpt2Config& config) {
  return {config.n_layer, config.n_embd, config.n_head, config.vocab_size, config.resid_pdrop};
}

Shape shape_of(const LanguageModel& model) {
  if (const auto* gpt = model.as<stoker::models::Gpt2Impl>()) {
    return shape_of(gpt->config());
  }
  const stoker::models::LlamaConfig& config = dynamic_cast<const stoker::models::LlamaImpl&>(model).config();
  return {config.num_hidden_layers, config.hidden_size, config.num_attention_heads, config.vocab_size,
          config.attention_dropout};
}

/// Returns the entries of config.json that --dropout sets.
stoker::JsonObject dropout_entries(const Flags& flags, stoker::ModelSource& hub) {
  const std::filesystem::path local = std::filesystem::path(flags.model) / "config.json";
  const auto path = std::filesystem::exists(flags.model) ? local : hub.find(flags.model, "config.json");
  if (path && std::filesystem::exists(*path) &&
      stoker::JsonObject::parse(stoker::read_text_file(*path)).contains("intermediate_size")) {
    return {{"attention_dropout", flags.dropout}};
  }
  return {{"resid_pdrop", flags.dropout}, {"embd_pdrop", flags.dropout}, {"attn_pdrop", flags.dropout}};
}

/// The tokens before `split` are for training. Those from there to `length` are for evaluation, which holds the logits.
void check_batches_fit(const Shape& sizes, int64_t split, int64_t length, const Flags& flags,
                       const stoker::TrainingArguments& args) {
  const auto context = static_cast<double>(flags.context);
  app::check_batch_fits({.layers = sizes.layers,
                         .width = sizes.width,
                         .samples = (split - 1) / std::max<int64_t>(flags.context, 1),
                         .tokens_per_sample = context},
                        args,
                        flags.model.empty() ? "--per_device_train_batch_size, --context, --width or --layers"
                                            : "--per_device_train_batch_size or --context");
  if (stoker::select_device(args.device).is_cpu()) {
    const double tokens =
        std::min(static_cast<double>(args.per_device_eval_batch_size) * context, static_cast<double>(length - split));
    app::check_memory("evaluating a batch", tokens * static_cast<double>(sizes.vocab_size) * sizeof(float),
                      "--per_device_eval_batch_size or --context");
  }
}

/// Loads --model, and fits the flags that the user did not give to it.
std::shared_ptr<LanguageModel> pretrained_model(Flags& flags, const app::CommandLine& command_line,
                                                const stoker::TrainingArguments& args) {
  for (const char* size : {"--layers", "--heads", "--width"}) {
    if (command_line.was_given(size)) {
      throw stoker::ArgumentError(fmt::format("{} is for a new model, and cannot change the one of --model", size));
    }
  }
  const auto hub = std::make_shared<app::HubOnDemand>(app::logger_for(args));
  auto gpt = stoker::models::AutoModelForCausalLM::from_pretrained(
      flags.model, {.source = hub,
                    .config = command_line.was_given("--dropout") ? dropout_entries(flags, *hub) : stoker::JsonObject(),
                    .logger = app::logger_for(args),
                    .dtype = at::kFloat});
  const int64_t longest = gpt->context_length().value_or(INT32_MAX);
  if (!command_line.was_given("--context")) {
    flags.context = std::min(flags.context, longest);
  } else if (flags.context < 1 || flags.context > longest) {
    throw stoker::ArgumentError(
        fmt::format("--context must be from 1 to {} for '{}', but is {}", longest, flags.model, flags.context));
  }
  if (!command_line.was_given("--sample_length")) {
    flags.sample_length = 50;
  }
  if (flags.resize_token_embeddings) {
    app::give_every_token_a_row(*gpt);
  }
  return gpt;
}

/// Checks the token ids now, since the model would fail only at the step that meets a bad one.
void check_tokens_have_rows(const std::shared_ptr<LanguageModel>& gpt, const app::Corpus& corpus, const Flags& flags) {
  if (corpus.largest_id() >= gpt->num_token_embeddings()) {
    throw stoker::DataError(
        fmt::format("the tokenizer of '{}' has {} tokens, but its embedding has only {} rows, and the text has the "
                    "token '{}'; give "
                    "--resize_token_embeddings true",
                    flags.model, gpt->tokenizer().vocab_size(), gpt->num_token_embeddings(),
                    gpt->tokenizer().id_to_token(corpus.largest_id())));
  }
}

std::vector<std::shared_ptr<stoker::Callback>> callbacks_for(const Flags& flags, const stoker::TrainingArguments& args,
                                                             const app::Corpus& corpus) {
  std::vector<std::shared_ptr<stoker::Callback>> callbacks = {std::make_shared<stoker::hub::PushCallback>()};
  if (args.log_attention_maps) {
    callbacks.push_back(std::make_shared<stoker::AttentionCallback>(stoker::AttentionCallbackOptions{
        .token_text = [&corpus](int64_t id) { return corpus.decode(at::tensor(id)); }, .model_name = flags.model}));
  }
  return callbacks;
}

std::string write_sample(const std::shared_ptr<LanguageModel>& gpt, const app::Corpus& corpus, const at::Tensor& prompt,
                         int64_t length, int64_t seed) {
  stoker::Rng rng(static_cast<uint64_t>(seed));
  const stoker::Generated sample =
      stoker::generate(*gpt, {{"input_ids", prompt.unsqueeze(0).to(gpt->parameters().front().device())}},
                       {.max_new_tokens = length,
                        .do_sample = true,
                        .temperature = 0.7,
                        .top_k = 0,
                        .eos_token_id = -1,
                        .generator = stoker::make_generator(rng)});
  return corpus.decode(sample.tokens);
}

/// A model of characters has no tokenizer, so its vocabulary goes wherever its weights do.
class CharacterTrainer : public stoker::Trainer {
 public:
  CharacterTrainer(stoker::TrainerConfig config, std::vector<std::string> characters)
      : Trainer(std::move(config)), characters_(std::move(characters)) {}

  void save_model(const std::filesystem::path& folder) override {
    Trainer::save_model(folder);
    stoker::write_text_file(folder / "characters.json", stoker::JsonObject{{"characters", characters_}}.dump() + "\n");
  }

 private:
  std::vector<std::string> characters_;
};

void train(Flags flags, const app::CommandLine& command_line, const stoker::TrainingArguments& args) {
  std::string text = flags.text.empty() ? app::libtorch_headers() : stoker::read_text_file(flags.text);
  const bool is_pretrained = !flags.model.empty();
  stoker::set_seed(args.seed);
  std::shared_ptr<LanguageModel> gpt = is_pretrained ? pretrained_model(flags, command_line, args) : nullptr;
  const app::Corpus corpus(std::exchange(text, {}), is_pretrained ? std::optional(gpt->tokenizer()) : std::nullopt);
  const int64_t length = corpus.ids().size();
  const int64_t split = length * 9 / 10;
  if (split <= flags.context || length - split < 2) {
    throw stoker::DataError(
        fmt::format("the text has only {} {}, too few for a context of {}; give more text, or lower --context", length,
                    is_pretrained ? "tokens" : "characters", flags.context));
  }
  if (flags.sample_length < 0) {
    throw stoker::ArgumentError(fmt::format("--sample_length must be at least 0, but is {}", flags.sample_length));
  }

  const Gpt2Config from_scratch = new_config(flags, corpus);
  const Shape sizes = is_pretrained ? shape_of(*gpt) : shape_of(from_scratch);
  if (is_pretrained) {
    check_tokens_have_rows(gpt, corpus, flags);
  } else {
    app::check_model_fits(from_scratch.num_parameters(), args, "--width, --layers or --context");
  }
  check_batches_fit(sizes, split, length, flags, args);
  if (!is_pretrained) {
    gpt = Gpt2(from_scratch).ptr();
  }
  gpt->set_trains_without_logits(args.label_smoothing_factor == 0);
  stoker::TrainerConfig config{
      .model = stoker::from_module(gpt),
      .args = args,
      .train_dataset = app::training_windows(corpus.ids(), split, flags.context),
      .eval_dataset = app::evaluation_windows(corpus.ids(), split, flags.context),
      .metrics = {stoker::perplexity()},
      .callbacks = callbacks_for(flags, args, corpus),
      // The other flags need no entry, since they change the weights' shapes.
      .resume_settings = {{"context", flags.context},
                          {"heads", sizes.heads},
                          {"dropout", sizes.dropout},
                          {"text_checksum", corpus.checksum()}},
  };
  if (is_pretrained) {
    config.resume_settings.set("model_checksum", app::weights_checksum(*config.model, gpt->load_report().missing));
  }
  const std::unique_ptr<stoker::Trainer> owned = is_pretrained
                                                     ? std::make_unique<stoker::Trainer>(config)
                                                     : std::make_unique<CharacterTrainer>(config, corpus.vocabulary());
  stoker::Trainer& trainer = *owned;
  const std::optional<stoker::Metrics> metrics = app::train_and_evaluate(trainer);
  if (!metrics || !trainer.state().is_world_process_zero) {
    return;
  }

  if (flags.sample_length > 0) {
    const std::string sample =
        write_sample(gpt, corpus, corpus.ids().slice(split - flags.context, split), flags.sample_length, args.seed);
    trainer.log_text("sample", sample);
    fmt::print("\n--- sample ---\n{}\n--------------\n", stoker::printable(sample));
  }
  fmt::print("eval_loss {:.4f}\n", metrics->at("eval_loss"));
  if (const std::filesystem::path folder = args.output_dir; !folder.empty()) {
    app::remove_leftovers(trainer, is_pretrained ? std::vector<std::string>{"characters.json"}
                                                 : std::vector<std::string>{"tokenizer.json", "tokenizer_config.json",
                                                                            "chat_template.jinja"});
    const std::filesystem::path weights = folder / "model.safetensors";  // A large model is in shards instead.
    fmt::print("saved {}\n", stoker::printable((std::filesystem::exists(weights) ? weights : folder).string()));
  }
}

}  // namespace

int main(int argc, char** argv) {
  return app::guarded([&] {
    Flags flags;
    app::CommandLine command_line(
        "Trains a small GPT on a text, character by character, or fine-tunes a causal model.");
    command_line.add("--text", flags.text,
                     "A text file; its last tenth is for evaluation. Default: LibTorch's headers.");
    command_line.add(
        "--model", flags.model,
        "A GPT-2, Llama, Mistral or Qwen to fine-tune, at a rate of 5e-5: a name on the Hub, or a folder.");
    command_line.add("--layers", flags.layers, "Transformer blocks.");
    command_line.add("--heads", flags.heads, "Attention heads in each block.");
    command_line.add("--width", flags.width, "The size of the hidden state.");
    command_line.add("--context", flags.context, "The tokens that the model sees at once.");
    command_line.add("--dropout", flags.dropout,
                     "On embeddings, attention and residuals. --model keeps its own by default.");
    command_line.add("--sample_length", flags.sample_length,
                     "Tokens to generate at the end. With --model, 50 by default.");
    command_line.add("--resize_token_embeddings", flags.resize_token_embeddings, app::kResizeHelp);
    if (const auto args = command_line.parse(argc, argv, [&] { return default_arguments(flags); })) {
      train(flags, command_line, *args);
    }
  });
}
