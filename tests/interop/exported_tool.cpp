// The C++ side of tests/exported/test_architectures.py:
// stoker-interop-exported FOLDER SGD_STEPS LEARNING_RATE
// It runs FOLDER/model.pt2 on FOLDER/batch.safetensors in several ways, and writes a file of results for each.

#include <filesystem>
#include <iostream>

#include <torch/torch.h>

#include <stoker/stoker.h>

namespace {

using stoker::TensorDict;

TensorDict results_of(const stoker::Model& model, const stoker::ModelOutput& output) {
  TensorDict results{{"loss", output.loss.detach()}};
  if (output.loss.requires_grad()) {
    output.loss.backward();
  }
  for (const auto& [name, parameter] : model.named_parameters()) {
    if (parameter.grad().defined()) {
      results.set("gradient " + name, parameter.grad());
    }
  }
  for (const auto& [name, buffer] : model.named_buffers()) {
    results.set("buffer " + name, buffer);
  }
  return results;
}

/// safetensors has no complex128, and Python's reader no complex64 either.
void save(const TensorDict& results, const std::filesystem::path& path) {
  TensorDict real;
  for (const auto& [name, tensor] : results) {
    real.set(name, tensor.is_complex() ? at::view_as_real(tensor.resolve_conj()) : tensor);
  }
  stoker::save_safetensors(real, path);
}

void run_one_pass(const std::filesystem::path& folder, const stoker::Batch& batch, const std::string& way) {
  const std::shared_ptr<stoker::Model> model = stoker::from_exported(folder / "model.pt2");
  model->set_training(way != "evaluation");
  const torch::AutoGradMode gradients(way != "evaluation");
  std::optional<stoker::GradientCheckpointingScope> checkpointing;
  if (way == "checkpointing") {
    checkpointing.emplace();
  }
  torch::manual_seed(0);
  const stoker::ModelOutput output = [&] {
    const stoker::AutocastScope autocast(at::kCPU, way == "bf16" ? std::optional(at::kBFloat16) : std::nullopt);
    return model->forward(batch);
  }();
  save(results_of(*model, output), folder / (way + ".safetensors"));
}

void train(const std::filesystem::path& folder, const stoker::Batch& batch, int64_t steps, double rate, bool is_fused) {
  const std::shared_ptr<stoker::Model> model = stoker::from_exported(folder / "model.pt2");
  stoker::TrainerConfig config{.model = model, .args = {.output_dir = "", .max_steps = steps, .learning_rate = rate}};
  config.args.update({{"optim", "sgd"},
                      {"lr_scheduler_type", "constant"},
                      {"max_grad_norm", 0},
                      {"log_level", "error"},
                      {"use_fused_kernels", is_fused},
                      {"manage_global_rng", false},
                      {"disable_tqdm", true}});
  stoker::Trainer trainer(config);
  stoker::TrainingRun run = trainer.begin();
  torch::manual_seed(0);
  for (int64_t step = 0; step < steps; ++step) {
    run.step(batch);
  }
  run.finish();
  stoker::save_weights(*model, folder / (is_fused ? "fused.safetensors" : "trained.pt2"));
}

}  // namespace

int main(int argc, char** argv) try {
  const std::vector<std::string> words(argv, argv + argc);
  const std::filesystem::path folder = words.at(1);
  const stoker::Batch batch = stoker::load_arrays(folder / "batch.safetensors");
  for (const char* way : {"training", "checkpointing", "evaluation", "bf16"}) {
    run_one_pass(folder, batch, way);
  }
  for (const bool is_fused : {false, true}) {
    train(folder, batch, std::stoll(words.at(2)), std::stod(words.at(3)), is_fused);
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 2;
}
