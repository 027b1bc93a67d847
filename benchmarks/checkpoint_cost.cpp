// Measures what a checkpoint costs in memory and time, and what a million steps do to it and to the report.
// It reads Linux's /proc, and needs an empty folder with 2 GB free: stoker-bench-checkpoint FOLDER

#include <algorithm>
#include <chrono>
#include <filesystem>
#include <fstream>
#include <iostream>

#include <fmt/format.h>
#include <torch/torch.h>

#include <stoker/stoker.h>

namespace {

namespace fs = std::filesystem;

double memory_megabytes(const std::string& field) {
  std::ifstream status("/proc/self/status");
  for (std::string line; std::getline(status, line);) {
    if (line.starts_with(field)) {
      return std::stod(line.substr(field.size() + 1)) * 1024 / 1e6;
    }
  }
  throw std::runtime_error("/proc/self/status has no " + field);
}

double megabytes_in(const fs::path& folder) {
  double bytes = 0;
  for (const fs::directory_entry& file : fs::directory_iterator(folder)) {
    bytes += static_cast<double>(file.file_size());
  }
  return bytes / 1e6;
}

template <class Action>
double seconds_for(const Action& action) {
  const auto start = std::chrono::steady_clock::now();
  action();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

stoker::TrainingArguments arguments(const fs::path& folder, const stoker::JsonObject& changes) {
  stoker::TrainingArguments args{.output_dir = folder.string(),
                                 .lr_scheduler_type = "constant",
                                 .log_level = stoker::LogLevel::Error,
                                 .disable_tqdm = true,
                                 .save_strategy = stoker::IntervalStrategy::No};
  args.update(changes);
  return args;
}

/// Asks for a save at the end of the second step, once the optimizer has its state.
struct SaveProbe : stoker::Callback {
  void on_step_end(const stoker::CallbackContext& context) override {
    if (context.state.global_step == 2) {
      std::ofstream("/proc/self/clear_refs") << "5";  // Resets the peak.
      memory_before = memory_megabytes("VmRSS");
      asked = std::chrono::steady_clock::now();
      context.control.should_save = true;
    }
  }
  double memory_before = 0;
  std::chrono::steady_clock::time_point asked;
};

void measure_large_model(const fs::path& folder, const char* optimizer, bool in_background) {
  torch::nn::Sequential net;
  for (int layer = 0; layer < 8; ++layer) {
    net->push_back(torch::nn::Linear(3952, 3952));  // 500 MB in all.
  }
  const auto probe = std::make_shared<SaveProbe>();
  stoker::Trainer trainer({.model = stoker::supervised(net, "mse"),
                           .args = arguments(folder, {{"optim", optimizer}, {"save_in_background", in_background}}),
                           .callbacks = {probe}});
  std::chrono::duration<double> waited{};
  {
    stoker::TrainingRun run = trainer.begin();
    const stoker::Batch batch{{"inputs", torch::ones({1, 3952})}, {"labels", torch::ones({1, 3952})}};
    run.step(batch);
    run.step(batch);
    waited = std::chrono::steady_clock::now() - probe->asked;
  }
  fmt::print("{}, {}: state {:.0f} MB, extra memory {:.0f} MB, training waited {:.2f} s\n", optimizer,
             in_background ? "in the background" : "in the foreground", megabytes_in(folder / "checkpoint-2"),
             std::max(memory_megabytes("VmHWM") - probe->memory_before, 0.0), waited.count());
  fs::remove_all(folder);
}

void measure_long_run(const fs::path& folder, const stoker::JsonObject& changes) {
  stoker::Trainer trainer(
      {.model = stoker::supervised(torch::nn::Linear(4, 1), "mse"), .args = arguments(folder, changes)});
  stoker::TrainingRun run = trainer.begin();
  for (const int64_t milestone : {1000, 1'000'000}) {
    while (trainer.state().global_step < milestone) {
      const at::Tensor inputs = torch::randn({8, 4});
      run.step({{"inputs", inputs}, {"labels", inputs.sum(1) + (0.1 * torch::randn({8}))}});
    }
    std::vector<double> times(5);
    fs::path checkpoint;
    std::ranges::generate(times, [&] { return seconds_for([&] { checkpoint = trainer.save_checkpoint(); }); });
    std::ranges::sort(times);
    fmt::print("{} at step {}: checkpoint {:.3f} MB, saved in {:.1f} ms\n", changes.dump(), milestone,
               megabytes_in(checkpoint), 1000 * times[2]);
  }
  run.finish();
  const double refresh =
      seconds_for([&] { trainer.log_text("note", "Outside a run, each text refreshes the report."); });
  fmt::print("  report.html {:.0f} kB, refreshed in {:.1f} ms\n",
             static_cast<double>(fs::file_size(folder / "report.html")) / 1e3, 1000 * refresh);
}

}  // namespace

int main(int argc, char** argv) try {
  const fs::path folder = std::vector<std::string>(argv, argv + argc).at(1);
  for (const char* optimizer : {"adamw", "rmsprop"}) {
    for (const bool in_background : {false, true}) {
      measure_large_model(folder / "large", optimizer, in_background);
    }
  }
  measure_long_run(folder / "unlogged", {{"logging_strategy", "no"}});
  measure_long_run(folder / "logged", {{"logging_steps", 1}});
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 2;
}
