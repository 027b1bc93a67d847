#include <filesystem>
#include <iostream>
#include <memory>
#include <sstream>
#include <stdexcept>

#include <ATen/ops/randn.h>
#include <spdlog/logger.h>
#include <spdlog/sinks/ostream_sink.h>
#include <torch/nn/modules/linear.h>

#include <stoker/core/error.h>
#include <stoker/nn/module_model.h>
#include <stoker/runtime/random.h>
#include <stoker/trainer.h>
#ifdef WITH_HUB
#include <stoker/hub/download.h>
#endif
#ifdef WITH_MLFLOW
#include <stoker/mlflow/tracker.h>
#endif
#ifdef WITH_MODELS
#include <stoker/models/tokenizer.h>
#endif
#ifdef WITH_TABULAR
#include <stoker/tabular/table.h>
#endif
#ifdef WITH_VISION
#include <stoker/vision/image.h>
#endif

namespace {

void require(bool holds, const char* failure) {
  if (!holds) {
    throw std::runtime_error(failure);
  }
}

void train(const std::filesystem::path& folder) {
  std::ostringstream log;
  const auto logger = std::make_shared<spdlog::logger>("host", std::make_shared<spdlog::sinks::ostream_sink_mt>(log));
  logger->info("the host's own line {}", 1);

  stoker::set_seed(0);
  const at::Tensor points = at::randn({256, 2});
  const auto rows = stoker::tensor_dataset({{"inputs", points}, {"labels", points.sum(1).gt(0)}});
  stoker::Trainer trainer({
      .model = stoker::supervised(torch::nn::Linear(2, 2), "cross_entropy"),
      .args = {.output_dir = folder.string(),
               .overwrite_output_dir = true,
               .max_steps = 60,
               .learning_rate = 0.1,
               .save_steps = 20,
               .save_total_limit = 1},
      .train_dataset = rows,
      .metrics = {stoker::accuracy()},
      .logger = logger,
  });
  const auto logged_by_host = log.tellp();
  trainer.train();

  require(trainer.evaluate(rows).at("eval_accuracy") > 0.95, "the model did not learn");
  require(log.tellp() > logged_by_host, "nothing reached the host's logger");
  require(exists(folder / "checkpoint-60") && !exists(folder / "checkpoint-20"), "the checkpoints were not rotated");
}

void skip_a_nan() {
  stoker::Trainer trainer({
      .model = stoker::supervised(torch::nn::Linear(1, 1), "mse"),
      .args = {.output_dir = "", .max_steps = 1},
      .train_dataset =
          stoker::tensor_dataset({{"inputs", at::randn({4, 1}).mul(0).div(0)}, {"labels", at::randn({4, 1})}}),
  });
  trainer.train();
  require(trainer.state().skipped_updates == 1, "a NaN went unnoticed");
}

/// Also shows that an error keeps its type across a shared library's edge.
template <typename Call>
void require_error(const Call& call) {
  try {
    call();
  } catch (const stoker::Error&) {
    return;
  }
  throw std::runtime_error("a missing file was read");
}

void use_components([[maybe_unused]] const std::filesystem::path& absent) {
#ifdef WITH_HUB
  const stoker::hub::Source source;
#endif
#ifdef WITH_MLFLOW
  require_error([] { stoker::mlflow::make_tracker({.tracking_uri = "mlruns"}); });
#endif
#ifdef WITH_MODELS
  require_error([&] { stoker::models::Tokenizer::from_pretrained(absent.string()); });
#endif
#ifdef WITH_TABULAR
  require_error([&] { stoker::tabular::read_table(absent / "table.csv"); });
#endif
#ifdef WITH_VISION
  require_error([&] { stoker::vision::Image::open(absent / "photo.jpg"); });
#endif
}

}  // namespace

int main(int argc, char** argv) try {
  require(argc == 2, "usage: consumer OUTPUT_DIR");
  train(argv[1]);
  skip_a_nan();
  use_components(std::filesystem::path(argv[1]) / "absent");
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
