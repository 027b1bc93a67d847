#include <algorithm>
#include <array>
#include <map>

#include <fmt/format.h>

#include <stoker/core/error.h>

#include "core/messages/rethrow.h"
#include "core/messages/text.h"
#include "core/tensors/tensor_encoding.h"
#include "io/torch_files/pickled_tensors.h"
#include "io/torch_files/torch_file.h"
#include "io/torch_files/torch_storages.h"
#include "runtime/platform/paths.h"

namespace stoker {
namespace {

bool has_tensors(const PickleValue& value) {
  return std::ranges::any_of(find_leaves(value),
                             [](const auto& leaf) { return leaf.second->kind != PickleValue::Kind::Text; });
}

/// Returns the state dict within a checkpoint such as `{"epoch": 3, "model": ..., "optimizer": ...}`.
const PickleValue& state_dict_in(const PickleValue& root, std::string_view prefix) {
  constexpr std::array kUsualKeys = {"state_dict", "model_state_dict", "model", "module"};
  constexpr size_t kMostKeysOfACheckpoint = 100;
  std::map<std::string, const PickleValue*> nested;
  for (const auto& [key, value] : root.entries) {
    const std::string name = to_lower(key->text.substr(0, 100));
    const bool is_dict = !value->entries.empty() || value->state != nullptr;
    if (root.entries.size() <= kMostKeysOfACheckpoint && is_dict && name.find("optim") == std::string::npos &&
        !name.ends_with("_extra_state") && has_tensors(*value)) {
      nested[key->text] = value;
    }
  }
  for (const char* key : kUsualKeys) {
    if (nested.contains(key)) {
      return *nested.at(key);
    }
  }
  if (nested.size() > 1 && prefix.empty()) {
    std::vector<std::string> keys(nested.size());
    std::ranges::transform(nested, keys.begin(), [](const auto& entry) { return shorten(entry.first); });
    throw IoError(fmt::format("it has several state dicts, under {}; choose one with the option prefix, as in \"{}.\"",
                              join_first(keys), keys.front()));
  }
  return nested.size() == 1 ? *nested.begin()->second : root;
}

/// DDP and `torch.compile` wrap the model, in either order.
size_t wrappers_length(const std::vector<std::string>& names) {
  size_t length = 0;
  const auto skips = [&](std::string_view wrapper) {
    const auto has_it = [&](std::string_view name) { return name.substr(length).starts_with(wrapper); };
    const bool all_have_it = !names.empty() && std::ranges::all_of(names, has_it);
    length += all_have_it ? wrapper.size() : 0;
    return all_have_it;
  };
  while (skips("module.") || skips("_orig_mod.")) {
  }
  return length;
}

}  // namespace

TensorDict load_torch_file(const std::filesystem::path& path, std::string_view prefix) try {
  const std::unique_ptr<TorchStorages> file = TorchStorages::open(path);
  const auto choose = [&](const PickleValue& dict) {
    PickleLeaves leaves = find_leaves(dict);
    std::erase_if(leaves, [&](const auto& leaf) { return leaf.first.empty() || !leaf.first.starts_with(prefix); });
    return leaves;
  };
  PickleLeaves leaves = prefix.empty() ? PickleLeaves() : choose(file->root());
  leaves = leaves.empty() ? choose(state_dict_in(file->root(), prefix)) : leaves;

  EncodedTensors encoded;
  std::vector<std::string> names;
  std::vector<const PickleValue*> tensors;
  for (const auto& [name, leaf] : leaves) {
    if (leaf->kind != PickleValue::Kind::Text) {
      names.push_back(name);
      tensors.push_back(leaf);
    } else if (name == kEncodingsKey) {
      encoded.metadata.try_emplace(name, leaf->text);
    }
  }
  if (names.empty()) {
    throw IoError(prefix.empty() ? "it has no named tensors, so it is not a state dict"
                                 : fmt::format("no tensor's name begins with the prefix '{}'", prefix));
  }
  const size_t dropped = prefix.empty() ? wrappers_length(names) : 0;
  StorageCache storages(std::bind_front(&TorchStorages::size_of, file.get()),
                        std::bind_front(&TorchStorages::read, file.get()));
  for (size_t i = 0; i < names.size(); ++i) {
    try {
      const PickledTensor tensor = PickledTensor::of(*tensors[i]);
      encoded.tensors.set(names[i].substr(dropped), storages.tensor(tensor.storage.key, tensor.view));
    } catch (const std::exception&) {
      rethrow_as<IoError>(fmt::format("the tensor '{}'", shorten(names[i])));
    }
  }
  return decode_tensors(std::move(encoded));
} catch (const std::exception&) {
  rethrow_as<IoError>(fmt::format("cannot read '{}'", to_utf8(path)));
}

}  // namespace stoker
