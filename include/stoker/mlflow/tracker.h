#pragma once

#include <memory>
#include <optional>
#include <string>

#include <stoker/train/tracker.h>

namespace stoker::mlflow {

struct Options {
  /// Gives the server's HTTP or HTTPS address. If it is unset, MLFLOW_TRACKING_URI does.
  std::optional<std::string> tracking_uri{};
  /// If it is unset, it is MLFLOW_EXPERIMENT_NAME, or else "Default". An experiment that is missing is created.
  std::optional<std::string> experiment_name{};
  /// If it is unset, it is `output_dir`.
  std::optional<std::string> run_name{};
  /// The end of a run waits at most this long for the server to take what is left.
  double flush_seconds = 10;
};

/// Returns a tracker that sends the settings, the metrics and report.html from a thread of its own.
std::shared_ptr<Tracker> make_tracker(const Options& options = {});

/// Lets `report_to` select such a tracker, with the default options, as "mlflow". A second call does nothing.
void register_tracker();

}  // namespace stoker::mlflow
