#pragma once

#include <optional>
#include <string>

#include <stoker/core/error.h>
#include <stoker/core/metrics.h>

namespace stoker {

/// Every trial would meet this error, so it ends the search.
class SearchSetupError : public ArgumentError {
 public:
  using ArgumentError::ArgumentError;
};

/// Returns the entry that an evaluation made of that name, or else the entry of the name itself.
inline std::optional<double> find_metric(const Metrics& metrics, const std::string& name) {
  const auto found = metrics.contains("eval_" + name) ? metrics.find("eval_" + name) : metrics.find(name);
  return found != metrics.end() ? std::optional(found->second) : std::nullopt;
}

inline double require_metric(const Metrics& metrics, const std::string& name) try {
  return metrics.contains("eval_" + name) ? metrics.at("eval_" + name) : metrics.at(name);
} catch (const ArgumentError& error) {
  throw SearchSetupError(std::string("the trial did not give the search's metric: ") + error.what());
}

}  // namespace stoker
