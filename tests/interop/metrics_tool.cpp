// The C++ side of test_metrics.py: stoker-interop-metrics KIND DATA RESULTS
// It evaluates the arrays "inputs" as predictions of "labels", alone or as one of several ranks.

#include <iostream>

#include <torch/torch.h>

#include <stoker/stoker.h>

namespace {

std::vector<std::shared_ptr<stoker::Metric>> metrics_for(const std::string& kind) {
  if (kind == "regression") {
    return {stoker::mse(), stoker::rmse(), stoker::mae(), stoker::r2()};
  }
  stoker::ClassScoreOptions options{.class_names = {"0", "1", "2", "3"}};
  if (kind == "multi_label") {
    options.classes.threshold = 0;
  }
  return {stoker::precision(options), stoker::recall(options), stoker::f1(options),        stoker::iou(options),
          stoker::dice(options),      stoker::roc_auc(),       stoker::average_precision()};
}

}  // namespace

int main(int argc, char** argv) try {
  const std::vector<std::string> words(argv, argv + argc);
  stoker::TrainerConfig config{
      .model = stoker::from_module(torch::nn::Linear(1, 1), [](const stoker::Batch& batch) { return batch["inputs"]; }),
      .args = {.output_dir = "", .per_device_eval_batch_size = 7},
      .eval_dataset = stoker::tensor_dataset(stoker::load_arrays(words.at(2))),
      .metrics = metrics_for(words.at(1))};
  const std::shared_ptr<stoker::ConfusionMatrix> matrix = stoker::confusion_matrix(4);
  if (words.at(1) == "classes") {
    config.metrics.insert(config.metrics.end(), {stoker::top_k_accuracy(2), matrix});
  }
  stoker::Trainer trainer(config);
  stoker::TensorDict results;
  for (const auto& [name, value] : trainer.evaluate()) {
    results.set(name, at::scalar_tensor(value, at::kDouble));
  }
  results.set("confusion_matrix", matrix->counts());
  if (stoker::is_main_process()) {
    stoker::save_safetensors(results, words.at(3));
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 2;
}
