#pragma once

#include <stoker/train/callback.h>

namespace stoker {

/// Writes the run's plan and each log entry to the Trainer's spdlog logger. A Trainer adds one unless it is given one.
class LoggingCallback : public Callback {
 public:
  void on_train_begin(const CallbackContext& context) override;
  void on_log(const CallbackContext& context, const Metrics& logs) override;
  void on_train_end(const CallbackContext& context) override;
};

}  // namespace stoker
