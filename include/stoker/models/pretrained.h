#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <torch/nn/module.h>

#include <stoker/core/json_object.h>
#include <stoker/core/logger.h>
#include <stoker/core/model_output.h>
#include <stoker/core/model_source.h>
#include <stoker/core/state_dict.h>
#include <stoker/eval/generation.h>
#include <stoker/models/tokenizer.h>
#include <stoker/nn/module_model.h>
#include <stoker/pretrained/options.h>

namespace stoker::models {

/// This is the base of models that can be exchanged with `transformers`. `from_module` makes a `Model` of one, and a
/// Trainer then saves all of its files.
class PretrainedModel : public torch::nn::Module, public SelfSaving, public SelfDescribing {
 public:
  virtual ModelOutput forward(const Batch& batch) = 0;

  /// Writes config.json, model.safetensors and any tokenizer. It makes the folder if needed, and changes no weight.
  void save_pretrained(const std::filesystem::path& folder, const SavePretrainedOptions& options = {}) const;

  /// Makes `Trainer::save_model` use the `compact` option, which also affects a run's final folder and its uploads.
  void set_saves_compact(bool compact) { saves_compact_ = compact; }
  /// Does the same for the `dtype` option.
  void set_save_dtype(std::optional<at::ScalarType> dtype) { save_dtype_ = dtype; }

  /// In training mode, a language model then returns only the loss, and never holds all the logits. With a large
  /// vocabulary that saves much time and memory, but `label_smoothing_factor` and a loss of your own need the logits.
  void set_trains_without_logits(bool without) { trains_without_logits_ = without; }
  /// Does the same in evaluation mode, for batches with labels. Metrics such as `perplexity` need only the loss.
  void set_evaluates_without_logits(bool without) { evaluates_without_logits_ = without; }

  /// Returns the name of each of a classifier's outputs. Any other model has none.
  std::vector<std::string> class_names() const;

  bool has_tokenizer() const { return tokenizer_.has_value(); }
  /// Throws if the model has no tokenizer.
  const Tokenizer& tokenizer() const;
  void set_tokenizer(Tokenizer tokenizer) { tokenizer_ = std::move(tokenizer); }

  /// Gives the token embedding, and a language-model head, a row for each of `vocab_size` tokens, as after tokens were
  /// added to the tokenizer. New rows start at the mean of the old ones, and a tied head stays tied. Call it before
  /// those layers are compressed or get adapters, and before a Trainer or an optimizer takes the parameters.
  virtual void resize_token_embeddings(int64_t vocab_size);

  /// Returns what `from_pretrained` found. Missing weights, such as a replaced head's, are newly initialised and need
  /// training.
  const LoadReport& load_report() const { return report_; }

 protected:
  bool skips_logits() const { return is_training() ? trains_without_logits_ : evaluates_without_logits_; }
  /// Returns the entries of config.json that define the model.
  virtual JsonObject config_json() const = 0;
  /// Returns the contents, by name, of any files that define the model beside config.json.
  virtual std::map<std::string, std::string> other_files() const { return {}; }

 private:
  friend class PretrainedLoader;

  void save_folder(const std::filesystem::path& folder, const SaveFolderOptions& options) const override;
  /// Returns config.json, the tokenizer and `other_files` for the unmerged weights, with any low-rank layers and
  /// adapters.
  std::map<std::string, std::string> description_files() const override;
  void check_description(const std::filesystem::path& /*checkpoint*/) const override {}
  JsonObject whole_config() const;

  std::optional<Tokenizer> tokenizer_;
  LoadReport report_;
  bool saves_compact_ = false;
  std::optional<at::ScalarType> save_dtype_;
  bool trains_without_logits_ = false;
  bool evaluates_without_logits_ = false;
  JsonObject other_config_;  // Keeps the entries that only Python reads, to save them again.
};

/// This is the base of the models that generate text.
// NOLINTNEXTLINE(misc-multiple-inheritance): Generative is an interface, with no state.
class LanguageModel : public PretrainedModel, public Generative {
 public:
  /// Returns the number of tokens that have an embedding.
  virtual int64_t num_token_embeddings() const = 0;
  /// Returns the longest sequence that the model was made for, if it has a limit.
  virtual std::optional<int64_t> context_length() const { return std::nullopt; }
};

}  // namespace stoker::models
