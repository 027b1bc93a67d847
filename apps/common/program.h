#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include <stoker/trainer.h>

namespace app {

/// Runs `program`, once or for each trial of `--search`, and returns its exit status. A failure prints one message, and
/// gives 2 for bad input or else 1.
int guarded(const std::function<void()>& program) noexcept;

/// Returns a logger to use before there is a Trainer. Like a Trainer's, it is quiet on ranks other than 0.
stoker::Logger logger_for(const stoker::TrainingArguments& args);

/// Prints a line once, however many ranks there are.
void say(const stoker::Trainer& trainer, const std::string& line);

/// Returns a checksum of the pretrained weights, so that a resume notices another --model of the same shape.
int64_t weights_checksum(const stoker::Model& model, const std::vector<std::string>& left_out);

/// Deletes these files from `output_dir`, where an earlier run of another kind may have left them.
void remove_leftovers(const stoker::Trainer& trainer, const std::vector<std::string>& names);

/// Trains, and returns the run's metrics with those of the final weights, which it evaluates unless the run did.
/// It returns nothing if the run was interrupted.
std::optional<stoker::Metrics> train_and_evaluate(stoker::Trainer& trainer, bool has_eval_data = true);

}  // namespace app
