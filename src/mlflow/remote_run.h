#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>

#include <stoker/core/json_object.h>

#include "mlflow/client.h"

namespace stoker::mlflow {

struct RunIdentity {
  std::string experiment{};
  std::string name{};
  /// This is Stoker's own id of the run, which a checkpoint can hold before the server has ever answered.
  std::string key{};
};

struct MetricPoint {
  std::string name;
  double value;
  int64_t step;
  int64_t milliseconds;
};

int64_t milliseconds_now();

/// Stands for one run on the server. Each method waits for the server, and may be repeated after a failure.
class RemoteRun {
 public:
  /// MLflow takes this many points in one request.
  static constexpr size_t kMaxPoints = 1000;

  /// Finds the run that has the key, or else creates it.
  RemoteRun(Client& client, const RunIdentity& identity);

  std::string page() const;
  void log_settings(const JsonObject& settings);
  /// Leaves out the steps that the server had when the run was found, which a resumed run repeats.
  void log_metrics(std::span<const MetricPoint> points);
  void log_report(std::string_view html);
  /// `status` is one of MLflow's.
  void set_status(const std::string& status, const std::string& stop_message);

 private:
  void log_batch(const char* kind, const nlohmann::json& entries);

  Client* client_;
  std::string experiment_id_;
  std::string id_;
  std::string artifact_uri_;
  std::map<std::string, std::string> parameters_;
  std::map<std::string, int64_t> last_steps_;
};

}  // namespace stoker::mlflow
