#pragma once

#include <filesystem>

#include <stoker/core/metrics.h>

namespace stoker {

struct TrainerCore;

// The best weights are in a checkpoint where checkpoints are written, and otherwise in memory.

/// Makes the latest evaluation the best, if `reading` beats the best so far.
void consider_for_best(TrainerCore& core, const MetricReading& reading);

/// After a resume: brings the best checkpoint, which lies beside `resumed`, into the output folder, or forgets the best
/// where it is lost.
void recover_best_checkpoint(TrainerCore& core, const std::filesystem::path& resumed);

/// On rank 0. Returns, on every rank, whether the weights changed.
bool load_best_model(TrainerCore& core);

}  // namespace stoker
