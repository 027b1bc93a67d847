#pragma once

#include <stoker/train/trainer.h>

namespace stoker {

/// Tries the run's first step, two batches of each evaluation set, a checkpoint and the final save, and throws what
/// they throw. Then it undoes them: the files go, and the Trainer and its model are as they were.
void dry_run(Trainer& trainer);

}  // namespace stoker
