#include "common/program.h"

#include <cstdio>

#include <stoker/core/error.h>

namespace example {
namespace {

int report(const char* message, int status) {
  std::fputs("error: ", stderr);
  std::fputs(message, stderr);
  std::fputs("\n", stderr);
  return status;
}

}  // namespace

int guarded(const std::function<void()>& program) noexcept {
  try {
    program();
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

std::optional<stoker::Metrics> train_and_evaluate(stoker::Trainer& trainer) {
  stoker::TrainOutput output = trainer.train();
  if (output.interrupted) {
    return std::nullopt;
  }
  stoker::Metrics metrics = std::move(output.metrics);
  if (!metrics.contains("eval_runtime")) {
    metrics.merge(trainer.evaluate());
    trainer.save_metrics(metrics);
  }
  return metrics;
}

}  // namespace example
