#include <algorithm>

#include <c10/core/GradMode.h>
#include <c10/util/strides.h>
#include <fmt/format.h>

#include <stoker/core/error.h>

#include "core/messages/text.h"
#include "core/tensors/tensor_encoding.h"
#include "core/tensors/ties.h"
#include "io/files/encoding.h"
#include "io/torch_files/pickle_opcodes.h"
#include "io/torch_files/pickled_dtypes.h"
#include "io/torch_files/torch_archive_file.h"
#include "io/torch_files/torch_file.h"
#include "runtime/platform/paths.h"

namespace stoker {
namespace {

// Each of these returns the opcodes that leave one value on the stack.

template <class Number>
std::string little_endian(Number number) {
  return {reinterpret_cast<const char*>(&number), sizeof number};
}

std::string pickled_integer(int64_t value) {
  return std::string{opcode::kLong1, sizeof value} + little_endian(value);
}

std::string pickled_text(std::string_view text) {
  return opcode::kBinUnicode + little_endian(static_cast<uint32_t>(text.size())).append(text);
}

std::string pickled_global(std::string_view name) {
  const size_t dot = name.rfind('.');
  return fmt::format("{}{}\n{}\n", opcode::kGlobal, name.substr(0, dot), name.substr(dot + 1));
}

std::string pickled_tuple(const std::string& items) {
  return opcode::kMark + items + opcode::kTuple;
}

std::string pickled_call(std::string_view function, const std::string& arguments) {
  return pickled_global(function) + pickled_tuple(arguments) + opcode::kReduce;
}

std::string pickled_integers(at::IntArrayRef values) {
  std::string items;
  for (const int64_t value : values) {
    items += pickled_integer(value);
  }
  return pickled_tuple(items);
}

/// The storage `key` is to hold exactly the tensor's values, contiguously.
std::string pickled_tensor(const at::Tensor& tensor, size_t key) {
  // `encode_tensors` has left only dtypes that are in the table.
  const PickledDtype& dtype = *std::ranges::find(kPickledDtypes, tensor.scalar_type(), &PickledDtype::dtype);
  const bool is_typed = dtype.has_storage_class();
  const std::string id = pickled_text("storage") + pickled_global(is_typed ? dtype.global : kUntypedStorage) +
                         pickled_text(std::to_string(key)) + pickled_text("cpu") +
                         pickled_integer(tensor.numel() * (is_typed ? 1 : tensor.element_size()));
  const std::string arguments = pickled_tuple(id) + opcode::kBinPersId + pickled_integer(0) +
                                pickled_integers(tensor.sizes()) +
                                pickled_integers(c10::contiguous_strides(tensor.sizes())) + opcode::kNewFalse +
                                pickled_call("collections.OrderedDict", "");
  return is_typed ? pickled_call("torch._utils._rebuild_tensor_v2", arguments)
                  : pickled_call("torch._utils._rebuild_tensor_v3", arguments + pickled_global(dtype.global));
}

}  // namespace

bool is_torch_file_name(const std::filesystem::path& path) {
  const std::string name = to_lower(to_utf8(path.filename()));
  return name.ends_with(".pt") || name.ends_with(".pth") || name == "pytorch_model.bin";
}

void save_torch_file(const TensorDict& tensors, const std::filesystem::path& path) {
  const c10::NoGradGuard no_grad;
  const EncodedTensors encoded = encode_tensors(tensors);
  const std::vector<at::Tensor> all = encoded.tensors.tensors();
  const std::vector<size_t> storage_of = first_of_each_tie(all);
  std::string pickle = {opcode::kProto, 2, opcode::kEmptyDict, opcode::kMark};
  for (size_t i = 0; const auto& [name, tensor] : encoded.tensors) {
    if (!is_utf8(name)) {
      throw IoError(fmt::format("cannot write '{}': the name '{}' is not UTF-8", to_utf8(path), with_valid_utf8(name)));
    }
    pickle += pickled_text(name) + pickled_tensor(tensor, storage_of[i++]);
  }
  for (const auto& [name, text] : encoded.metadata) {
    pickle += pickled_text(name) + pickled_text(text);
  }
  pickle += {opcode::kSetItems, opcode::kStop};

  write_torch_archive(path, [&](const AddRecord& add) {
    add("data.pkl", pickle);
    for (size_t i = 0; i < all.size(); ++i) {
      if (storage_of[i] == i) {
        const at::Tensor plain = as_plain_bytes(all[i].detach());
        add(fmt::format("data/{}", i), {static_cast<const char*>(plain.const_data_ptr()), plain.nbytes()});
      }
    }
  });
}

}  // namespace stoker
