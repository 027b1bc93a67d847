#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include <stoker/core/json_object.h>
#include <stoker/data/dataset.h>

namespace bench {

/// What a contestant reads from its folder, and what it reports. job.py is the same for Python.
class Job {
 public:
  explicit Job(std::filesystem::path path);

  /// Each row, without its padding.
  std::vector<stoker::Sample> samples(const std::string& split) const;
  std::shared_ptr<stoker::Dataset> dataset(const std::string& split) const;
  void end_step();
  void finish() const;

  std::filesystem::path folder;
  stoker::JsonObject settings;
  std::string workload;
  bool is_check;
  std::vector<double> values;

 private:
  stoker::TensorDict columns(const std::string& split) const;

  std::vector<double> step_ends_;
};

}  // namespace bench
