// stoker-lm: trains a small GPT on a text, character by character.

#include <algorithm>
#include <cmath>
#include <filesystem>

#include <fmt/format.h>

#include <stoker/models/gpt2.h>
#include <stoker/stoker.h>

#include "common/command_line.h"
#include "common/program.h"
#include "lm/corpus.h"

namespace {

struct Flags {
  std::string text{};
  int64_t layers = 4;
  int64_t heads = 4;
  int64_t width = 128;
  int64_t context = 64;
  double dropout = 0.0;
  int64_t sample_length = 500;
};

/// Hugging Face's defaults wherever they serve, so that a recipe means the same here as there.
stoker::TrainingArguments default_arguments() {
  return {.output_dir = "runs/lm",
          .per_device_train_batch_size = 12,
          .per_device_eval_batch_size = 32,
          .learning_rate = 1e-3,
          .logging_steps = 100,
          .label_names = {"shift_labels"},
          .stop_on_signal = true};
}

/// GPT-2's 0.02 suits its width of 768. Keeping each layer's gain the same lets a narrow model learn sooner.
double initial_deviation(int64_t width) {
  return 0.02 * std::sqrt(768 / static_cast<double>(std::max<int64_t>(width, 1)));
}

std::string write_sample(stoker::models::Gpt2& gpt, const example::Corpus& corpus, const at::Tensor& prompt,
                         int64_t length, int64_t seed) {
  stoker::Rng rng(static_cast<uint64_t>(seed));
  const at::Tensor ids = gpt->sample(
      prompt.unsqueeze(0), {.max_new_tokens = length, .temperature = 0.7, .generator = stoker::make_generator(rng)});
  return corpus.decode(ids.slice(1, prompt.size(0)));
}

void train(const Flags& flags, const stoker::TrainingArguments& args) {
  const example::Corpus corpus(flags.text.empty() ? example::libtorch_headers() : stoker::read_text_file(flags.text));
  const int64_t length = corpus.ids().size(0);
  const int64_t split = length * 9 / 10;
  if (split <= flags.context || length - split < 2) {
    throw stoker::DataError(
        fmt::format("the text has only {} characters, too few for a context of {}; give more text, or lower --context",
                    length, flags.context));
  }
  if (flags.sample_length < 0) {
    throw stoker::ArgumentError(fmt::format("--sample_length must be at least 0, but is {}", flags.sample_length));
  }

  stoker::set_seed(args.seed);
  stoker::models::Gpt2 gpt(stoker::models::Gpt2Config{.vocab_size = std::ssize(corpus.vocabulary()),
                                                      .n_positions = flags.context,
                                                      .n_embd = flags.width,
                                                      .n_layer = flags.layers,
                                                      .n_head = flags.heads,
                                                      .resid_pdrop = flags.dropout,
                                                      .embd_pdrop = flags.dropout,
                                                      .attn_pdrop = flags.dropout,
                                                      .initializer_range = initial_deviation(flags.width)});
  stoker::Trainer trainer({
      .model = stoker::from_module(gpt),
      .args = args,
      .train_dataset = example::training_windows(corpus.ids().slice(0, 0, split), flags.context),
      .eval_dataset = example::evaluation_windows(corpus.ids().slice(0, split), flags.context),
      .metrics = {stoker::perplexity()},
      // The weights' shapes show the other flags.
      .resume_settings = {{"heads", flags.heads}, {"dropout", flags.dropout}, {"text_checksum", corpus.checksum()}},
  });
  const std::optional<stoker::Metrics> metrics = example::train_and_evaluate(trainer);
  if (!metrics) {
    return;
  }

  if (flags.sample_length > 0) {
    const std::string sample =
        write_sample(gpt, corpus, corpus.ids().slice(0, split - flags.context, split), flags.sample_length, args.seed);
    trainer.log_text("sample", sample);
    fmt::print("\n--- sample ---\n{}\n--------------\n", sample);
  }
  fmt::print("eval_loss {:.4f}\n", metrics->at("eval_loss"));
  if (const std::filesystem::path folder = args.output_dir; !folder.empty()) {
    stoker::write_text_file(folder / "config.json", gpt->config().to_json().dump() + "\n");
    stoker::write_text_file(folder / "characters.json",
                            stoker::JsonObject{{"characters", corpus.vocabulary()}}.dump() + "\n");
    fmt::print("saved {}\n", (folder / "model.safetensors").string());
  }
}

}  // namespace

int main(int argc, char** argv) {
  return example::guarded([&] {
    Flags flags;
    example::CommandLine command_line("Trains a small GPT on a text, character by character.");
    command_line.add("--text", flags.text,
                     "A text file; its last tenth is for evaluation. Default: LibTorch's headers.");
    command_line.add("--layers", flags.layers, "Transformer blocks.");
    command_line.add("--heads", flags.heads, "Attention heads in each block.");
    command_line.add("--width", flags.width, "The size of the hidden state.");
    command_line.add("--context", flags.context, "The characters that the model sees at once.");
    command_line.add("--dropout", flags.dropout, "On embeddings, attention and residuals.");
    command_line.add("--sample_length", flags.sample_length, "Characters to generate at the end.");
    if (const auto args = command_line.parse(argc, argv, default_arguments())) {
      train(flags, *args);
    }
  });
}
