#include "job.h"

#include <chrono>

#include <stoker/io/safetensors.h>
#include <stoker/io/text_file.h>

namespace bench {
namespace {

double seconds_since_1970() {
  return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
}

}  // namespace

Job::Job(std::filesystem::path path)
    : folder(std::move(path)),
      settings(stoker::JsonObject::parse(stoker::read_text_file(folder / "settings.json"))),
      workload(settings.get<std::string>("workload")),
      is_check(settings.get<bool>("is_check")) {}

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

void Job::end_step() {
  step_ends_.push_back(seconds_since_1970());
}

void Job::finish() const {
  const double seconds = seconds_since_1970() - step_ends_.at(settings.get<int64_t>("warmup_steps") - 1);
  const stoker::JsonObject result{{"seconds", seconds}, {"first_step", step_ends_.front()}, {"values", values}};
  stoker::write_text_file(folder / "result.json", result.dump());
}

}  // namespace bench
