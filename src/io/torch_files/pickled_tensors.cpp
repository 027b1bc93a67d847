#include "io/torch_files/pickled_tensors.h"

#include <algorithm>
#include <unordered_set>

#include <fmt/format.h>

#include <stoker/core/error.h>

#include "core/messages/text.h"
#include "io/torch_files/pickled_dtypes.h"

namespace stoker {
namespace {

using PickleKind = PickleValue::Kind;

constexpr size_t kMaxPickleNesting = 64;
constexpr size_t kMaxPickledDimensions = 64;
constexpr size_t kMaxPickledNameBytes = 1000;

/// Returns "tensor_v2" for `torch._utils._rebuild_tensor_v2`, and nothing for what rebuilds no tensor.
std::string_view rebuilt_by(const PickleValue& function) {
  constexpr std::string_view kRebuild = "._rebuild_";
  const size_t found = function.text.find(kRebuild);
  const bool rebuilds = function.kind == PickleKind::Global && function.text.starts_with("torch.");
  return rebuilds && found != std::string::npos ? std::string_view(function.text).substr(found + kRebuild.size()) : "";
}

bool is_pickled_tensor(const PickleValue& value) {
  return value.kind == PickleKind::Call && !rebuilt_by(*value.callee).empty();
}

const PickleValue& item_of(const PickleValue& sequence, size_t index, PickleKind kind) {
  if (index >= sequence.items.size() || sequence.items[index]->kind != kind) {
    throw IoError("it is not described as torch.save does it");
  }
  return *sequence.items[index];
}

std::vector<int64_t> integers_of(const PickleValue& sequence) {
  if (sequence.items.size() > kMaxPickledDimensions) {
    throw IoError(fmt::format("it has more than the limit of {} dimensions", kMaxPickledDimensions));
  }
  std::vector<int64_t> integers(sequence.items.size());
  for (size_t i = 0; i < integers.size(); ++i) {
    integers[i] = item_of(sequence, i, PickleKind::Integer).integer;
  }
  return integers;
}

at::ScalarType dtype_named(std::string global) {
  if (global.starts_with("torch.cuda.")) {  // Old files name the device in the class.
    global.erase(0, std::string_view("torch.cuda").size()).insert(0, "torch");
  }
  const auto found = std::ranges::find(kPickledDtypes, global, &PickledDtype::global);
  if (found == kPickledDtypes.end()) {
    throw IoError(fmt::format("it has the dtype {}, which Stoker does not read", global));
  }
  return found->dtype;
}

class LeafFinder {
 public:
  PickleLeaves leaves;

  void visit(const PickleValue& value, const std::string& name, size_t depth) {
    if (value.kind == PickleKind::Text || is_pickled_tensor(value)) {
      add(name, value);
    } else if (depth > kMaxPickleNesting) {
      throw IoError(fmt::format("it is nested more than the limit of {} levels deep", kMaxPickleNesting));
    } else if (visited_.insert(&value).second) {
      visit_entries(value, name, depth);
      if (value.state != nullptr && value.entries.empty()) {  // A state dict's own attributes only hold versions.
        visit(*value.state, name, depth + 1);
      }
    }
  }

 private:
  void add(const std::string& name, const PickleValue& leaf) {
    name_bytes_ += name.size();
    if (name_bytes_ > Pickle::kMaxBytes) {
      throw IoError(fmt::format("its names are together longer than the limit of {} bytes", Pickle::kMaxBytes));
    }
    leaves.emplace_back(name, &leaf);
  }

  void visit_entries(const PickleValue& dict, const std::string& name, size_t depth) {
    for (const auto& [key, value] : dict.entries) {
      visit_entry(*key, *value, name, depth);
    }
    // Python 2 gave an OrderedDict its entries as an argument.
    if (dict.kind == PickleKind::Call && dict.callee->text == "collections.OrderedDict" &&
        dict.arguments->items.size() == 1 && visited_.insert(dict.arguments->items[0]).second) {
      for (const PickleValue* pair : dict.arguments->items[0]->items) {
        if (pair->items.size() == 2) {
          visit_entry(*pair->items[0], *pair->items[1], name, depth);
        }
      }
    }
  }

  void visit_entry(const PickleValue& key, const PickleValue& value, const std::string& name, size_t depth) {
    if (key.kind != PickleKind::Text) {
      return;
    }
    if (name.size() + key.text.size() > kMaxPickledNameBytes) {
      throw IoError(fmt::format("it has a name longer than the limit of {} bytes", kMaxPickledNameBytes));
    }
    const bool is_of_module = key.text == "_parameters" || key.text == "_buffers" || key.text == "_modules";
    visit(value, is_of_module ? name : fmt::format("{}{}{}", name, name.empty() ? "" : ".", key.text), depth + 1);
  }

  std::unordered_set<const PickleValue*> visited_;
  uint64_t name_bytes_ = 0;
};

PickledTensor rebuilt_tensor(const PickleValue& function, const PickleValue& arguments, size_t depth) {
  const std::string_view kind = depth < kMaxPickleNesting ? rebuilt_by(function) : "";
  if (kind.starts_with("parameter") || kind == "device_tensor_from_cpu_tensor") {
    const PickleValue& inner = item_of(arguments, 0, PickleKind::Call);
    return rebuilt_tensor(*inner.callee, *inner.arguments, depth + 1);
  }
  if (kind.starts_with("from_type")) {  // This is a subclass, or a tensor with attributes.
    return rebuilt_tensor(item_of(arguments, 0, PickleKind::Global), item_of(arguments, 2, PickleKind::Sequence),
                          depth + 1);
  }
  if (kind != "tensor" && kind != "tensor_v2" && kind != "tensor_v3") {
    throw IoError(fmt::format("it is made by {}, and Stoker reads only dense tensors; make it one before saving",
                              shorten(function.text)));
  }
  const size_t flags = kind == "tensor_v3" ? 7 : 6;
  if (flags < arguments.items.size() && !arguments.items[flags]->entries.empty()) {
    throw IoError("it is a conjugated or negated view; call resolve_conj and resolve_neg before saving");
  }
  PickledTensor tensor{.storage = PickledStorage::of(item_of(arguments, 0, PickleKind::PersistentId)),
                       .view = {.sizes = integers_of(item_of(arguments, 2, PickleKind::Sequence)),
                                .strides = integers_of(item_of(arguments, 3, PickleKind::Sequence)),
                                .offset = item_of(arguments, 1, PickleKind::Integer).integer}};
  tensor.view.dtype =
      kind == "tensor_v3" ? dtype_named(item_of(arguments, 6, PickleKind::Global).text) : tensor.storage.dtype;
  return tensor;
}

}  // namespace

PickleLeaves find_leaves(const PickleValue& root) {
  LeafFinder finder;
  finder.visit(root, "", 0);
  return std::move(finder.leaves);
}

// An id is ("storage", class, key, device, length), and in old files also says which part of the storage is meant.
PickledStorage PickledStorage::of(const PickleValue& id) {
  const PickleValue& parts = *id.arguments;
  const std::string& type = item_of(parts, 1, PickleKind::Global).text;
  const std::string& key = item_of(parts, 2, PickleKind::Text).text;
  if (key.size() > kMaxPickledNameBytes || (parts.items.size() > 5 && !parts.items[5]->items.empty())) {
    throw IoError("its storage is named in a way that Stoker does not read; load it in Python and save it again");
  }
  return {.key = key, .dtype = type == kUntypedStorage ? at::kByte : dtype_named(type)};
}

PickledTensor PickledTensor::of(const PickleValue& call) {
  return rebuilt_tensor(*call.callee, *call.arguments, 0);
}

}  // namespace stoker
