// The C++ contestants of speed.py and scripts/test-gpu:
// stoker-bench-speed stoker|stoker_bf16|stoker_stock|stoker_exported|libtorch FOLDER [CHANGED_SETTINGS_AS_JSON]

#include <iostream>

#include <torch/torch.h>

#include <stoker/models/bert.h>
#include <stoker/models/gpt2.h>
#include <stoker/models/llama.h>
#include <stoker/models/next_item.h>
#include <stoker/models/t5.h>
#include <stoker/nn/adapters.h>
#include <stoker/stoker.h>

#include "profile.h"
#include "stock_models.h"
#include "stock_networks.h"

namespace bench {
namespace {

class Clock final : public stoker::Callback {
 public:
  explicit Clock(Job& job) : job_(&job) {}

  void on_step_end(const stoker::CallbackContext& /*context*/) override { job_->end_step(); }
  void on_prediction_step(const stoker::CallbackContext& /*context*/, const stoker::PredictionStep& /*step*/) override {
    job_->end_step();
  }
  void on_log(const stoker::CallbackContext& /*context*/, const stoker::Metrics& logs) override {
    if (logs.contains("loss")) {
      job_->values.push_back(logs.at("loss"));
    }
    if (logs.contains("grad_norm")) {
      job_->grad_norms.push_back(logs.at("grad_norm"));
    }
  }

 private:
  Job* job_;
};

std::shared_ptr<stoker::Model> load_own_model(const Job& job) {
  namespace models = stoker::models;
  const std::filesystem::path folder = job.folder / "model";
  const models::PretrainedOptions options{.config = job.object("config")};
  if (job.settings.contains("network")) {
    return load_stock_network(job);
  }
  if (job.workload == "mlp") {
    return stoker::supervised(load_mlp(job), "cross_entropy");
  }
  if (job.workload == "gpt") {
    models::Gpt2 gpt = models::Gpt2::from_pretrained(folder.string(), options);
    gpt->set_trains_without_logits(job.settings.get<bool>("trains_without_logits"));
    return stoker::from_module(gpt);
  }
  if (job.workload == "bert") {
    return stoker::from_module(models::BertForSequenceClassification::from_pretrained(folder.string(), options));
  }
  if (job.workload == "chat") {
    models::Llama llama = models::Llama::from_pretrained(folder.string());
    stoker::load_adapters(*llama, job.folder / "adapter");
    llama->set_trains_without_logits(true);
    return stoker::from_module(llama);
  }
  if (job.workload == "t5") {
    return stoker::from_module(models::T5::from_pretrained(folder.string()));
  }
  models::NextItemConfig config{.dropout = job.settings.get<double>("dropout"),
                                .top_k = job.settings.get<int64_t>("top_k")};
  for (int64_t item = 0; item < job.settings.get<int64_t>("num_items"); ++item) {
    config.item_ids.push_back(std::to_string(item));
  }
  std::shared_ptr<stoker::Model> model = stoker::from_module(models::NextItem(config));
  stoker::load_weights(*model, folder / "model.safetensors");
  return model;
}

std::shared_ptr<stoker::Model> load_model(const Job& job, const std::string& contestant) {
  if (contestant == "stoker" || contestant == "stoker_bf16") {
    return load_own_model(job);
  }
  if (contestant == "stoker_exported") {
    const std::shared_ptr<stoker::Model> model = stoker::from_exported(job.folder / "model.pt2");
    return job.settings.contains("network") ? stoker::supervised(model, "cross_entropy") : model;
  }
  const StockModel stock = load_stock_model(job);
  return stoker::from_module(stock.module, [stock](const stoker::Batch& batch) {
    return stock.module->is_training() ? stock.loss(batch) : stock.best_scores(batch);
  });
}

void run_stoker(Job& job, const std::string& contestant) {
  if (!job.settings.contains("uses_libtorch_allocator")) {
    stoker::use_caching_allocator();
  }
  const auto batch_size = job.settings.get<int64_t>("batch_size");
  const bool has_ragged_rows = job.workload != "mlp" && job.workload != "gpt" && !job.settings.contains("network");
  const stoker::PadOptions padding{.pad_to_multiple_of = job.settings.get<int64_t>("pad_to_multiple_of")};
  stoker::TrainerConfig config{.model = load_model(job, contestant),
                               .args = {.output_dir = "",
                                        .num_train_epochs = 1,
                                        .per_device_train_batch_size = batch_size,
                                        .per_device_eval_batch_size = batch_size,
                                        .learning_rate = job.settings.get<double>("learning_rate"),
                                        .logging_steps = job.is_check ? 1.0 : 500.0,
                                        .report_to = {},
                                        .save_strategy = stoker::IntervalStrategy::No,
                                        .train_sampling_strategy = stoker::SamplingStrategy::Sequential,
                                        .device = job.settings.get<std::string>("device")},
                               .data_collator = has_ragged_rows ? stoker::pad_collator(padding) : stoker::Collator(),
                               .callbacks = {std::make_shared<Clock>(job)}};
  config.args.bf16 = contestant == "stoker_bf16";
  config.args.update(job.object("arguments"));
  if (job.settings.get<bool>("is_profiled")) {
    config.callbacks.push_back(make_profiler(job));
  }
  if (job.workload == "t5") {
    const stoker::GenerationOptions search{.max_length = job.settings.get<int64_t>("max_length"),
                                           .num_beams = job.settings.get<int64_t>("num_beams")};
    const at::Tensor rows = stoker::Seq2SeqTrainer(config).predict(job.dataset("test"), search).predictions;
    const at::Tensor tokens = rows.masked_select(rows > 0).to(at::kDouble);
    job.values.assign(tokens.const_data_ptr<double>(), tokens.const_data_ptr<double>() + tokens.numel());
    return;
  }
  if (job.settings.contains("evaluates")) {
    job.values.push_back(stoker::Trainer(config).evaluate(job.dataset("train")).at("eval_loss"));
    return;
  }
  config.train_dataset = job.dataset("train");
  config.test_dataset = job.workload == "next_item" ? job.dataset("test") : nullptr;
  stoker::Trainer trainer(config);
  trainer.train();
  if (config.test_dataset) {
    job.values.push_back(trainer.predict().predictions.mean().item<double>());
  }
}

std::vector<stoker::Batch> padded_batches(const Job& job, const std::string& split) {
  const auto loader =
      stoker::make_loader(stoker::make_dataset(job.samples(split)),
                          {.batch_size = job.settings.get<int64_t>("batch_size"), .collator = stoker::pad_collator()});
  const stoker::BatchReader next = loader->open(0);
  std::vector<stoker::Batch> batches;
  while (std::optional<stoker::Batch> batch = next()) {
    batches.push_back(std::move(*batch));
  }
  return batches;
}

/// The loop of LibTorch's own tutorials, on batches that are made beforehand.
void run_plain_loop(Job& job) {
  const StockModel model = load_stock_model(job);
  const std::vector<stoker::Batch> batches = padded_batches(job, "train");
  const auto ranked = job.workload == "next_item" ? padded_batches(job, "test") : std::vector<stoker::Batch>();
  const std::vector<at::Tensor> parameters = model.module->parameters();
  const auto rate = job.settings.get<double>("learning_rate");
  torch::optim::AdamW optimizer(parameters, torch::optim::AdamWOptions(rate).weight_decay(0));
  for (double step = 0; const stoker::Batch& batch : batches) {
    optimizer.param_groups().front().options().set_lr(rate * (1 - (step++ / static_cast<double>(batches.size()))));
    optimizer.zero_grad();
    const at::Tensor loss = model.loss(batch);
    loss.backward();
    torch::nn::utils::clip_grad_norm_(parameters, 1.0);
    optimizer.step();
    if (job.is_check) {
      job.values.push_back(loss.item<double>());
    }
    job.end_step();
  }
  if (!ranked.empty()) {
    const torch::NoGradGuard no_grad;
    model.module->eval();
    std::vector<at::Tensor> scores;
    std::ranges::transform(ranked, std::back_inserter(scores), model.best_scores);
    job.values.push_back(torch::cat(scores).mean().item<double>());
  }
}

}  // namespace
}  // namespace bench

int main(int argc, char** argv) try {
  const std::vector<std::string> words(argv, argv + argc);
  bench::Job job(words.at(2), stoker::JsonObject::parse(words.size() > 3 ? words[3] : "{}"));
  at::set_num_threads(static_cast<int>(job.settings.get<int64_t>("threads")));
  torch::manual_seed(0);
  if (words[1] == "libtorch") {
    bench::run_plain_loop(job);
  } else {
    bench::run_stoker(job, words[1]);
  }
  job.finish();
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
