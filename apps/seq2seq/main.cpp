// stoker-seq2seq: fine-tunes a pretrained T5, or trains a small one, to turn one column's texts into another's.

#include <algorithm>

#include <fmt/format.h>

#include <stoker/hub/push_callback.h>
#include <stoker/models/t5.h>
#include <stoker/stoker.h>
#include <stoker/train/callbacks/adapters.h>
#include <stoker/train/callbacks/attention.h>
#include <stoker/train/seq2seq_trainer.h>

#include "common/embedding_size.h"
#include "common/hub_on_demand.h"
#include "common/memory_checks.h"
#include "common/program.h"
#include "seq2seq/encoded_pairs.h"
#include "seq2seq/scores.h"

namespace {

using app::EncodedPairs;
using app::Pairs;
using app::say;
using app::Seq2SeqFlags;
using app::Task;
using stoker::models::T5;

/// Saves the task wherever the weights go, and predicts texts rather than token ids.
class TextTrainer : public stoker::Seq2SeqTrainer {
 public:
  TextTrainer(stoker::TrainerConfig config, const T5& t5, Task task, const Seq2SeqFlags& flags)
      : Seq2SeqTrainer(std::move(config), {.decode =
                                               [tokenizer = t5->tokenizer()](std::span<const int64_t> ids) {
                                                 return tokenizer.decode(ids, {.skip_special_tokens = true});
                                               }}),
        t5_(t5),
        task_(std::move(task)),
        is_new_(flags.model.empty()) {}

  void save_model(const std::filesystem::path& folder) override {
    Trainer::save_model(folder);
    if (state().is_world_process_zero) {
      task_.save(folder);
    }
  }

  std::vector<std::string> generate_for(Pairs pairs) {
    pairs.targets = {};
    const auto sources = std::make_shared<EncodedPairs>(pairs, 0, t5_->tokenizer(), task_, app::logger_for(args()));
    return app::decode_rows(t5_->tokenizer(), predict(sources, stoker::GenerationOptions()).predictions);
  }

 protected:
  std::vector<stoker::NamedOptimizer> create_optimizer() override {
    if (!is_new_) {
      return Trainer::create_optimizer();
    }
    return {{.name = "optimizer", .optimizer = app::optimizer_from_scratch(t5_, args())}};
  }

 private:
  T5 t5_;
  Task task_;
  bool is_new_;
};

T5 load_t5(const Seq2SeqFlags& flags, const std::shared_ptr<stoker::ModelSource>& hub, const stoker::Logger& logger) {
  T5 t5 = T5::from_pretrained(
      flags.model,
      {.source = hub,
       .config = flags.dropout ? stoker::JsonObject{{"dropout_rate", *flags.dropout}} : stoker::JsonObject(),
       .logger = logger});
  if (flags.resize_token_embeddings) {
    app::give_every_token_a_row(*t5);
  }
  return t5;
}

Task task_for(const Seq2SeqFlags& flags, stoker::ModelSource& hub) {
  Task task = flags.model.empty() ? Task() : Task::of_model(flags.model, hub);
  task.source_prefix = flags.source_prefix.value_or(task.source_prefix);
  task.max_source_length = flags.max_source_length.value_or(task.max_source_length);
  task.max_target_length = flags.max_target_length.value_or(task.max_target_length);
  return task;
}

/// This limit is saved with the model, and `--generation_max_length` overrides it.
void limit_generation(T5& t5, int64_t new_tokens) {
  stoker::GenerationOptions options = t5->generation_defaults();
  options.max_length = new_tokens + 1;
  options.max_new_tokens.reset();
  t5->set_generation_defaults(options);
}

std::vector<std::shared_ptr<stoker::Callback>> callbacks_for(const T5& t5, const Seq2SeqFlags& flags) {
  std::vector<std::shared_ptr<stoker::Callback>> callbacks = {std::make_shared<stoker::hub::PushCallback>()};
  if (flags.args.log_attention_maps) {
    callbacks.push_back(std::make_shared<stoker::AttentionCallback>(stoker::AttentionCallbackOptions{
        .token_text =
            [tokenizer = t5->tokenizer()](int64_t id) {
              return id < tokenizer.vocab_size() ? tokenizer.id_to_token(id) : std::to_string(id);
            },
        .model_name = flags.model}));
  }
  if (flags.adapter.is_on() && !flags.args.output_dir.empty()) {
    callbacks.push_back(std::make_shared<stoker::SaveAdaptersCallback>(
        stoker::SaveAdaptersOptions{.base_model_name_or_path = flags.model, .task_type = "SEQ_2_SEQ_LM"}));
  }
  return callbacks;
}

/// The other flags need no entry, since they change the weights' shapes.
stoker::JsonObject resume_settings(const T5& t5, const Seq2SeqFlags& flags, const Task& task, const Pairs& train) {
  stoker::JsonObject settings = task.settings();
  settings.update({{"dropout", t5->config().dropout_rate},
                   {"adapter", flags.adapter.kind},
                   {"adapter_rank", flags.adapter.rank},
                   {"train_checksum", app::checksum(train)}});
  if (!flags.model.empty()) {
    settings.set("model_checksum", app::weights_checksum(*stoker::from_module(t5), t5->load_report().missing));
  }
  return settings;
}

/// Returns nothing if the run was interrupted.
std::optional<stoker::Metrics> train_model(stoker::Trainer& trainer, const T5& t5, const Seq2SeqFlags& flags) {
  const stoker::Metrics counts = app::count_parameters(*t5.ptr());
  trainer.logger().info(fmt::format("training {:.0f} of {:.0f} parameters, with a vocabulary of {} tokens",
                                    counts.at("trainable_parameters"), counts.at("parameters"),
                                    t5->tokenizer().vocab_size()));
  std::optional<stoker::Metrics> metrics = app::train_and_evaluate(trainer, !flags.eval.empty());
  if (metrics && !flags.args.output_dir.empty()) {
    trainer.save_metrics(counts);
    for (const auto& [name, is_of_this_run] :
         {std::pair("adapters", flags.adapter.is_on()), {"attention", flags.args.log_attention_maps}}) {
      if (!is_of_this_run && flags.args.overwrite_output_dir) {
        app::remove_leftovers(trainer, {name});
      }
    }
    say(trainer, fmt::format("saved {}", flags.args.output_dir));
  }
  return metrics;
}

void print_scores(const stoker::Trainer& trainer, const stoker::Metrics& metrics) {
  for (const char* key : {"eval_loss", "eval_bleu", "eval_token_error_rate", "eval_exact_match"}) {
    if (metrics.contains(key)) {
      say(trainer, fmt::format("{} {:.4f}", key, metrics.at(key)));
    }
  }
}

void save_predictions(const stoker::Trainer& trainer, const Pairs& pairs, const std::vector<std::string>& predictions,
                      const Seq2SeqFlags& flags) {
  if (trainer.state().is_world_process_zero) {
    app::write_predictions(pairs, predictions, flags);
    fmt::print("saved {}\n", stoker::printable(flags.predictions));
  }
}

void run(const Seq2SeqFlags& flags, const std::function<stoker::TrainingArguments(const app::Workload&)>& args_for) {
  const stoker::Logger logger = app::logger_for(flags.args);
  const auto hub = std::make_shared<app::HubOnDemand>(logger);
  // The tables come before the weights, so that a mistake in one is found before a long download.
  Task task = task_for(flags, *hub);
  const Pairs train = flags.train.empty() ? Pairs() : app::read_pairs(flags.train, flags, task, logger);
  if (!flags.train.empty() && flags.table.has_header) {
    task.source_column = train.source_column;
    task.target_column = train.target_column;
  }
  const Pairs eval = flags.eval.empty() ? Pairs() : app::read_pairs(flags.eval, flags, task, logger);
  const Pairs unseen =
      flags.predict_file.empty() ? Pairs() : app::read_sources(flags.predict_file, flags, task, logger);

  stoker::set_seed(flags.args.seed);
  T5 t5 = flags.model.empty() ? app::new_t5(flags.size, flags.dropout.value_or(app::dropout_from_scratch(train.size())),
                                            app::learn_tokenizer(train, task, flags.size.vocab_size), flags.args)
                              : load_t5(flags, hub, logger);
  const auto scores = std::make_shared<app::TextScores>(t5->tokenizer());
  stoker::TrainerConfig config{.model = stoker::from_module(t5),
                               .args = flags.args,
                               .data_collator = stoker::pad_collator(t5->tokenizer().pad_options()),
                               .callbacks = callbacks_for(t5, flags)};
  if (!flags.train.empty()) {
    const auto samples = std::make_shared<EncodedPairs>(train, scores->add(train), t5->tokenizer(), task, logger);
    const app::Workload workload = samples->workload();
    config.args = args_for(workload);
    app::check_batch_fits(
        {.layers = t5->config().num_layers,
         .width = t5->config().d_model,
         .samples = workload.rows,
         .tokens_per_sample = static_cast<double>(workload.tokens) / static_cast<double>(workload.rows)},
        config.args, "--per_device_train_batch_size or --max_source_length");
    config.train_dataset = samples;
    t5->set_trains_without_logits(config.args.label_smoothing_factor == 0);
    config.resume_settings = resume_settings(t5, flags, task, train);
    // A model that has not yet learnt to stop would otherwise make evaluation slow.
    limit_generation(t5, std::min(task.max_target_length, (2 * samples->longest_target()) + 8));
  } else if (const stoker::GenerationOptions saved = t5->generation_defaults();
             flags.max_target_length || !(saved.max_length || saved.max_new_tokens)) {
    limit_generation(t5, task.max_target_length);
  }
  const int64_t first_of_eval = scores->add(eval);
  if (!flags.eval.empty()) {
    config.eval_dataset = std::make_shared<EncodedPairs>(eval, first_of_eval, t5->tokenizer(), task, logger);
  }
  if (flags.args.predict_with_generate) {
    config.metrics = {scores};
  }
  flags.adapter.add_to(*t5.ptr(), flags.args.seed);
  TextTrainer trainer(std::move(config), t5, task, flags);

  if (!flags.train.empty()) {
    const std::optional<stoker::Metrics> metrics = train_model(trainer, t5, flags);
    if (!metrics) {
      return;
    }
    print_scores(trainer, *metrics);
  } else if (!flags.eval.empty()) {
    const stoker::Metrics metrics = trainer.evaluate();
    trainer.save_metrics(metrics);
    print_scores(trainer, metrics);
  }
  if (!flags.predict_file.empty()) {
    save_predictions(trainer, unseen, trainer.generate_for(unseen), flags);
  } else if (!flags.eval.empty() && !flags.args.prediction_loss_only) {
    // The last evaluation's predictions are reused, unless the best weights are earlier ones.
    const auto scored = flags.args.load_best_model_at_end ? std::nullopt : scores->predictions_from(first_of_eval);
    save_predictions(trainer, eval, scored ? *scored : trainer.generate_for(eval), flags);
  }
  if (!flags.predict.empty()) {
    say(trainer, trainer.generate_for({.origin = "--predict", .sources = app::Texts(flags.predict)}).front());
  }
}

}  // namespace

int main(int argc, char** argv) {
  return app::guarded([&] {
    if (const std::optional<Seq2SeqFlags> flags = app::read_seq2seq_flags(argc, argv)) {
      run(*flags, [&](const app::Workload& workload) {
        return app::read_seq2seq_flags(argc, argv, workload).value_or(*flags).args;
      });
    }
  });
}
