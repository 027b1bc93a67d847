#pragma once

#include <functional>
#include <string>

#include <nlohmann/json.hpp>

#include "io/torch_files/torch_archive_file.h"
#include "support/models.h"

namespace stoker::test {

/// Returns the path of a file that tests/fixtures/exported/make.py wrote.
inline std::string exported_file(const std::string& name) {
  return source_path("tests/fixtures/exported/" + name);
}

/// Writes a copy of such an archive with one JSON record changed, and with the checksums that go with that.
inline std::string edited_archive(const TempFolder& folder, const std::string& name, const std::string& record,
                                  const std::function<void(nlohmann::json&)>& edit) {
  TorchArchiveReader original(exported_file(name), Checksums::Verify);
  write_torch_archive(folder / "edited.pt2", [&](const AddRecord& add) {
    for (const std::string& each : original.records()) {
      std::string bytes = original.read(each, UINT64_MAX);
      if (each == record) {
        nlohmann::json contents = nlohmann::json::parse(bytes);
        edit(contents);
        bytes = contents.dump();
      }
      add(each, bytes);
    }
  });
  return folder / "edited.pt2";
}

inline TensorDict gpt_data(int64_t rows) {
  const at::Tensor ids = at::arange(rows * 6).square().remainder(11).view({rows, 6});
  return {{"ids", ids}, {"labels", ids.roll(1, 1)}};
}

inline TrainerConfig exported_gpt_config(const JsonObject& changes = {}) {
  TrainingArguments args = quiet_args({{"max_steps", 6}, {"learning_rate", 0.01}, {"per_device_train_batch_size", 4}});
  args.update(changes);
  return {.model = from_exported(exported_file("gpt-2.16.pt2")),
          .args = args,
          .train_dataset = tensor_dataset(gpt_data(16)),
          .eval_dataset = tensor_dataset(gpt_data(5))};
}

}  // namespace stoker::test
