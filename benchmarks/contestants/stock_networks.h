#pragma once

#include <memory>

#include <stoker/core/model.h>

#include "job.h"

namespace bench {

/// Returns the twin of one of stock_networks.py's, with the job's weights, under `supervised` and cross-entropy.
std::shared_ptr<stoker::Model> load_stock_network(const Job& job);

}  // namespace bench
