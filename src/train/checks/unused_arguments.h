#pragma once

#include <map>
#include <string>

#include "train/context.h"
#include "train/step/optimizer_set.h"

namespace stoker {

/// Tells the user of each argument that is set but has no effect on a run.
class UnusedArguments {
 public:
  /// Says which of the Trainer's own methods have read their arguments. An override may have taken the place of one.
  struct Readers {
    bool optimizer = false;
    bool scheduler = false;
    bool train_loader = false;
    bool label_smoothing = false;
  };
  struct Run {
    const Context& context;
    const OptimizerSet& optimizers;
    /// Whether the application pushes the batches.
    bool is_pushed;
    bool watches_logs;
    bool is_seq2seq;
    bool records_attention;
  };

  Readers& readers() { return readers_; }
  /// Call it as a run begins. It does not repeat what it has said of the previous run.
  void report(const Run& run);
  /// Call it after the first step, since only then is it known whether `compute_loss` is overridden.
  void report_label_smoothing(const TrainingArguments& args, const Logger& logger) const;
  /// Maps each argument that has no effect on the latest run, set or not, to the reason.
  const std::map<std::string, std::string>& reasons() const { return reasons_; }

 private:
  Readers readers_;
  std::map<std::string, std::string> reasons_;
};

}  // namespace stoker
