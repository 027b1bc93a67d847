#include "common/program.h"

#include <algorithm>
#include <cstdio>
#include <filesystem>
#include <span>

#include <fmt/format.h>

#include <stoker/core/error.h>
#include <stoker/core/state_dict.h>
#include <stoker/runtime/allocator.h>
#include <stoker/runtime/distributed.h>

#include "common/optional_trackers.h"
#include "common/search.h"
#include "runtime/platform/terminal.h"

namespace app {
namespace {

int report(const char* message, int status) {
  std::fputs("error: ", stderr);
  std::fputs(stoker::printable(message).c_str(), stderr);
  std::fputs("\n", stderr);
  return status;
}

}  // namespace

int guarded(const std::function<void()>& program) noexcept {
  const stoker::ScopeExit console = stoker::platform::utf8_console_scope();
  try {
    stoker::use_caching_allocator();
    register_optional_trackers();
    try {
      program();
    } catch (const SearchRequested& search) {
      run_search(program, search.options);
    }
    return 0;
  } catch (const stoker::NonFiniteError& error) {
    return report(error.what(), 1);
  } catch (const stoker::RankError& error) {
    return report(error.what(), 1);
  } catch (const stoker::Error& error) {
    return report(error.what(), 2);
  } catch (const c10::Error& error) {
    return report(error.what_without_backtrace(), 1);
  } catch (const std::exception& error) {
    return report(error.what(), 1);
  }
}

stoker::Logger logger_for(const stoker::TrainingArguments& args) {
  return stoker::Logger(nullptr,
                        stoker::is_main_process() || !args.ddp_enabled ? args.log_level : stoker::LogLevel::Error);
}

void say(const stoker::Trainer& trainer, const std::string& line) {
  if (trainer.state().is_world_process_zero) {
    fmt::print("{}\n", stoker::printable(line));
  }
}

int64_t weights_checksum(const stoker::Model& model, const std::vector<std::string>& left_out) {
  uint64_t sum = 0;
  for (const auto& [name, tensor] : stoker::state_dict(model)) {
    if (std::ranges::count(left_out, name) == 0) {
      const at::Tensor values = tensor.cpu().contiguous();
      for (const uint8_t byte : std::span(static_cast<const uint8_t*>(values.const_data_ptr()), values.nbytes())) {
        sum = (sum * 257) + byte;
      }
    }
  }
  return static_cast<int64_t>(sum % 1'000'000'000'039);
}

void remove_leftovers(const stoker::Trainer& trainer, const std::vector<std::string>& names) {
  if (const std::filesystem::path folder = trainer.args().output_dir;
      !folder.empty() && trainer.state().is_world_process_zero) {
    for (const std::string& name : names) {
      std::filesystem::remove_all(folder / name);
    }
  }
}

std::optional<stoker::Metrics> train_and_evaluate(stoker::Trainer& trainer, bool has_eval_data) {
  join_trial(trainer);
  stoker::TrainOutput output = trainer.train();
  if (output.interrupted) {
    return std::nullopt;
  }
  stoker::Metrics metrics = std::move(output.metrics);
  if (has_eval_data && !metrics.contains("eval_runtime")) {
    metrics.merge(trainer.evaluate());
    trainer.save_metrics(metrics);
  }
  return metrics;
}

}  // namespace app
