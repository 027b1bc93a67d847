#include "job.h"

#include <chrono>

#include <ATen/DeviceAccelerator.h>
#include <nlohmann/json.hpp>
#include <torch/cuda.h>

#include <stoker/io/safetensors.h>
#include <stoker/io/text_file.h>

#include "runtime/platform/memory.h"

namespace bench {
namespace {

double seconds_since_1970() {
  return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
}

stoker::JsonObject read_settings(const std::filesystem::path& folder, const stoker::JsonObject& changes) {
  stoker::JsonObject settings{{"device", "cpu"},
                              {"pad_to_multiple_of", 1},
                              {"result", "result.json"},
                              {"trains_without_logits", false},
                              {"is_profiled", false}};
  settings.update(stoker::JsonObject::parse(stoker::read_text_file(folder / "settings.json")));
  settings.update(changes);
  return settings;
}

/// On a GPU this is what the allocator reserved, since a CUDA graph's memory does not count as allocated.
int64_t peak_bytes(bool is_on_gpu) {
  if (is_on_gpu) {
    return at::accelerator::getDeviceStats(0).reserved_bytes.front().peak;
  }
  return stoker::platform::peak_resident_bytes();
}

}  // namespace

Job::Job(std::filesystem::path path, const stoker::JsonObject& changes)
    : folder(std::move(path)),
      settings(read_settings(folder, changes)),
      workload(settings.get<std::string>("workload")),
      is_check(settings.get<bool>("is_check")),
      is_on_gpu(settings.get<std::string>("device") == "cuda") {}

stoker::TensorDict Job::columns(const std::string& split) const {
  return stoker::load_safetensors(folder / (split + ".safetensors")).tensors;
}

std::vector<stoker::Sample> Job::samples(const std::string& split) const {
  stoker::TensorDict all = columns(split);
  const at::Tensor lengths = all["length"];
  all.erase("length");
  std::vector<stoker::Sample> rows(static_cast<size_t>(lengths.numel()));
  for (int64_t i = 0; stoker::Sample& row : rows) {
    for (const auto& [name, column] : all) {
      row.set(name, column.dim() > 1 ? column[i].slice(0, 0, lengths[i].item<int64_t>()) : column[i]);
    }
    ++i;
  }
  return rows;
}

std::shared_ptr<stoker::Dataset> Job::dataset(const std::string& split) const {
  stoker::TensorDict all = columns(split);
  if (!all["length"].eq(all["length"][0]).all().item<bool>()) {
    return stoker::make_dataset(samples(split));
  }
  all.erase("length");
  return stoker::tensor_dataset(all);
}

stoker::JsonObject Job::object(const std::string& name) const {
  return settings.contains(name) ? stoker::JsonObject::from_json(settings.json().at(name)) : stoker::JsonObject();
}

void Job::end_step() {
  const int64_t step = std::ssize(step_ends_) + 1;
  if (is_on_gpu && (step == 1 || step % settings.get<int64_t>("lap_steps") == 0)) {
    torch::cuda::synchronize();
  }
  step_ends_.push_back(seconds_since_1970());
}

void Job::finish() const {
  const double seconds = seconds_since_1970() - step_ends_.at(settings.get<int64_t>("warmup_steps") - 1);
  const stoker::JsonObject result{{"seconds", seconds},       {"first_step", step_ends_.front()},
                                  {"values", values},         {"step_ends", step_ends_},
                                  {"grad_norms", grad_norms}, {"peak_bytes", peak_bytes(is_on_gpu)}};
  stoker::write_text_file(folder / settings.get<std::string>("result"), result.dump());
}

}  // namespace bench
