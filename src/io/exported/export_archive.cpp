#include "io/exported/export_archive.h"

#include <algorithm>

#include <ATen/ops/zeros.h>
#include <c10/core/GradMode.h>
#include <fmt/format.h>

#include <stoker/core/error.h>

#include "core/json/json_values.h"
#include "core/messages/rethrow.h"
#include "core/messages/text.h"
#include "core/tensors/ties.h"
#include "io/exported/export_types.h"
#include "io/torch_files/torch_archive_file.h"

namespace stoker::exported {
namespace {

constexpr const char* kFormatRecord = "archive_format";
constexpr const char* kMainGraph = "models/model.json";
constexpr const char* kWeightsFolder = "data/weights/";
constexpr const char* kWeightsConfig = "data/weights/model_weights_config.json";
constexpr const char* kConstantsFolder = "data/constants/";
constexpr const char* kMainConstants = "data/constants/model_constants_config.json";
// Saved files contain these two names, so they must never change.
constexpr const char* kTrainingGraph = "extra/stoker/training.json";
constexpr const char* kTrainingConstants = "extra/stoker/training_constants_config.json";

TorchArchiveReader open_archive(const std::filesystem::path& path) {
  if (!is_zip_file(path)) {
    throw IoError("it is not a zip archive, so torch.export.save did not write it");
  }
  return {path, Checksums::Verify};
}

void check_contents(const TorchArchiveReader& zip) {
  if (zip.has("constants.pkl")) {
    throw IoError("it is a TorchScript module; export the model with stoker_export.export, or in C++ use from_script");
  }
  if (zip.has("data.pkl")) {
    throw IoError("torch.save wrote it, so it has weights but no graph; export the model with stoker_export.export");
  }
  if (zip.has("serialized_exported_program.json") || (zip.has(kMainGraph) && zip.has("data/weights/model.pt"))) {
    throw IoError("an old PyTorch wrote it, with pickled weights; export the model with PyTorch 2.11 or later");
  }
  if (!zip.has(kMainGraph)) {
    throw IoError(zip.has(kFormatRecord)
                      ? "it has no graph named 'model', as when AOTInductor compiled it; save it with torch.export.save"
                      : "it is a zip archive, but torch.export.save did not write it");
  }
  for (const char* record : {kMainGraph, kWeightsConfig, kMainConstants, kTrainingGraph, kTrainingConstants}) {
    if (zip.has(record) && zip.size_of(record) > Archive::kMaxJsonBytes) {
      throw IoError(
          fmt::format("its record '{}' is larger than the limit of {} bytes", record, Archive::kMaxJsonBytes));
    }
  }
}

std::string_view as_text(const at::Tensor& bytes) {
  return {static_cast<const char*>(bytes.const_data_ptr()), bytes.nbytes()};
}

std::vector<int64_t> read_fixed_sizes(const nlohmann::json& list) {
  std::vector<int64_t> sizes;
  for (const nlohmann::json& size : list) {
    sizes.push_back(read_integer(size.at("as_int")));
  }
  return sizes;
}

/// The views of one storage become separate leaves, except for those that are tied.
TensorDict as_leaves(const TensorDict& views) {
  const std::vector<size_t> first = first_of_each_tie(views.tensors());
  std::vector<at::Tensor> leaves;
  TensorDict named;
  for (const auto& [name, view] : views) {
    const size_t tie = first[leaves.size()];
    leaves.push_back(tie < leaves.size() ? leaves[tie] : view.variable_data());
    named.set(name, leaves.back());
  }
  return named;
}

}  // namespace

bool is_export_archive(const std::filesystem::path& path) try {
  return is_file(path) && open_archive(path).has(kFormatRecord);
} catch (const IoError&) {
  return false;
}

Archive::Archive(const std::filesystem::path& path, TensorDict& weights) {
  TorchArchiveReader zip = open_archive(path);
  check_contents(zip);
  StorageCache storages([&](const std::string& record) { return zip.size_of(record); },
                        [&](const std::string& record, void* destination) { zip.read(record, destination); });
  const auto read_tensors = [&](const StoredTensors& stored) {
    TensorDict views;
    for (const auto& [name, tensor] : stored) {
      try {
        views.set(name, storages.tensor(tensor.record, tensor.view));
      } catch (const std::exception&) {
        rethrow_as<IoError>(fmt::format("the tensor '{}'", shorten(name)));
      }
    }
    return as_leaves(views);
  };

  records_.set(kWeightsConfig, storages.bytes(kWeightsConfig));
  weights_ = list_tensors(parse(kWeightsConfig), kWeightsFolder);
  weights = read_tensors(weights_);
  for (const auto& [name, tensor] : weights_) {
    weights[name].set_requires_grad(tensor.requires_grad);
    weight_record_bytes_[tensor.record] = storages.bytes(tensor.record).numel();
  }
  for (const std::string& record : zip.records()) {
    if (!weight_record_bytes_.contains(record) && record != ".data/serialization_id") {
      records_.set(record, storages.bytes(record));
    }
  }
  for (const char* config : {kMainConstants, kTrainingConstants}) {
    constants_by_config_[config] =
        zip.has(config) ? read_tensors(list_tensors(parse(config), kConstantsFolder)) : TensorDict();
  }
}

Archive::StoredTensors Archive::list_tensors(const nlohmann::json& config, const std::string& folder) {
  StoredTensors tensors;
  for (const auto& item : config.at("config").items()) {
    const nlohmann::json& meta = item.value().at("tensor_meta");
    if (item.value().at("use_pickle").get<bool>() || read_layout(meta.at("layout")) != at::kStrided) {
      throw IoError(fmt::format("'{}' is not a plain tensor, but a sparse one, a subclass or a Python object",
                                shorten(item.key())));
    }
    tensors.emplace(item.key(), StoredTensor{.record = folder + item.value().at("path_name").get<std::string>(),
                                             .view = {.dtype = read_dtype(meta.at("dtype")),
                                                      .sizes = read_fixed_sizes(meta.at("sizes")),
                                                      .strides = read_fixed_sizes(meta.at("strides")),
                                                      .offset = read_integer(meta.at("storage_offset").at("as_int"))},
                                             .requires_grad = meta.at("requires_grad").get<bool>()});
  }
  return tensors;
}

nlohmann::json Archive::parse(const std::string& record) const {
  return parse_json(as_text(records_[record]));
}

SerializedProgram Archive::main_program() const {
  return {.json = parse(kMainGraph), .constants = constants_by_config_.at(kMainConstants)};
}

std::optional<SerializedProgram> Archive::training_program() const {
  if (!records_.contains(kTrainingGraph)) {
    return std::nullopt;
  }
  return SerializedProgram{.json = parse(kTrainingGraph), .constants = constants_by_config_.at(kTrainingConstants)};
}

void Archive::save(const TensorDict& weights, const std::filesystem::path& path) const {
  std::multimap<std::string, std::string> names_by_record;
  for (const auto& [name, stored] : weights_) {
    names_by_record.emplace(stored.record, name);
    if (weights[name].sizes() != stored.view.sizes) {
      throw ModelError(
          fmt::format("'{}' is now {}, which the exported graph cannot take", name, describe(weights[name])));
    }
  }
  const c10::NoGradGuard no_grad;
  write_torch_archive(path, [&](const AddRecord& add) {
    for (const auto& [record, size] : weight_record_bytes_) {
      const at::Tensor bytes = at::zeros({size}, at::kByte);
      for (auto [each, end] = names_by_record.equal_range(record); each != end; ++each) {
        copy_into(weights_.at(each->second).view.over(bytes), weights[each->second]);
      }
      add(record, as_text(bytes));
    }
    for (const auto& [record, bytes] : records_) {
      add(record, as_text(bytes));
    }
  });
}

}  // namespace stoker::exported
