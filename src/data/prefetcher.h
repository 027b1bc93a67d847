#pragma once

#include <functional>

#include <stoker/data/loader.h>

namespace stoker {

/// The work of making one batch. Jobs may run at the same time.
using BatchJob = std::function<Batch()>;
/// Gives the jobs in order, then an empty one. It is called by one thread at a time.
using JobSource = std::function<BatchJob()>;

/// Runs the jobs, ahead on `options.num_workers` threads or else on demand. Batches and errors come in job order.
BatchReader run_jobs(JobSource source, const LoaderOptions& options);

/// Throws where a size or count is out of range.
void validate(const LoaderOptions& options);

}  // namespace stoker
