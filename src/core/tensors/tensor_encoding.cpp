#include "core/tensors/tensor_encoding.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <functional>
#include <set>

#include <ATen/ops/_make_per_channel_quantized_tensor.h>
#include <ATen/ops/_make_per_tensor_quantized_tensor.h>
#include <ATen/ops/_sparse_compressed_tensor_unsafe.h>
#include <ATen/ops/_sparse_coo_tensor_unsafe.h>
#include <ATen/ops/_validate_sparse_compressed_tensor_args.h>
#include <ATen/ops/_validate_sparse_coo_tensor_args.h>
#include <fmt/format.h>

#include <stoker/core/error.h>

#include "core/json/json_values.h"
#include "core/messages/text.h"

namespace stoker {
namespace {

using nlohmann::json;

constexpr auto kSparseLayouts = std::to_array<std::pair<std::string_view, at::Layout>>({
    {"sparse_coo", at::kSparse},
    {"sparse_csr", at::kSparseCsr},
    {"sparse_csc", at::kSparseCsc},
    {"sparse_bsr", at::kSparseBsr},
    {"sparse_bsc", at::kSparseBsc},
});

/// These are stored as their bytes.
constexpr auto kDtypesAsBytes = std::to_array<std::pair<std::string_view, at::ScalarType>>({
    {"complex128", at::kComplexDouble},
    {"complex32", at::kComplexHalf},
    {"float8_e4m3fnuz", at::kFloat8_e4m3fnuz},
    {"float8_e5m2fnuz", at::kFloat8_e5m2fnuz},
    {"float8_e8m0fnu", at::kFloat8_e8m0fnu},
});

template <class Table, class Value>
std::string_view kind_in(const Table& table, Value value) {
  const auto found = std::ranges::find(table, value, &Table::value_type::second);
  return found != table.end() ? found->first : "";
}

template <class Table>
auto value_in(const Table& table, std::string_view kind) {
  const auto found = std::ranges::find(table, kind, &Table::value_type::first);
  return found != table.end() ? std::optional(found->second) : std::nullopt;
}

/// Holds a tensor's description and its parts. There are no parts if the tensor is stored as it is.
struct TensorPieces {
  json description{};
  TensorDict parts{};
};

TensorPieces take_sparse_apart(const at::Tensor& tensor) {
  const json description = {{"kind", kind_in(kSparseLayouts, tensor.layout())}, {"size", tensor.sizes().vec()}};
  if (tensor.is_sparse()) {
    TensorPieces pieces{description, {{"indices", tensor._indices()}, {"values", tensor._values()}}};
    pieces.description["is_coalesced"] = tensor.is_coalesced();
    return pieces;
  }
  const bool is_by_rows = tensor.layout() == at::kSparseCsr || tensor.layout() == at::kSparseBsr;
  return {description,
          {{"compressed_indices", is_by_rows ? tensor.crow_indices() : tensor.ccol_indices()},
           {"plain_indices", is_by_rows ? tensor.col_indices() : tensor.row_indices()},
           {"values", tensor.values()}}};
}

TensorPieces take_apart(const at::Tensor& tensor) {
  if (!kind_in(kSparseLayouts, tensor.layout()).empty()) {
    return take_sparse_apart(tensor.detach());
  }
  if (tensor.is_quantized() && tensor.qscheme() == at::kPerTensorAffine) {
    return {{{"kind", "quantized"}, {"scale", tensor.q_scale()}, {"zero_point", tensor.q_zero_point()}},
            {{"values", tensor.int_repr()}}};
  }
  if (tensor.is_quantized()) {
    return {{{"kind", "quantized_by_channel"}, {"axis", tensor.q_per_channel_axis()}},
            {{"values", tensor.int_repr()},
             {"scales", tensor.q_per_channel_scales()},
             {"zero_points", tensor.q_per_channel_zero_points()}}};
  }
  if (const std::string_view kind = kind_in(kDtypesAsBytes, tensor.scalar_type()); !kind.empty()) {
    return {{{"kind", kind}}, {{"bytes", as_plain_bytes(tensor).unsqueeze(-1).view(at::kByte)}}};
  }
  return {};
}

/// `part` gives each of the tensor's parts by name. Indices are checked, since LibTorch's kernels trust them.
at::Tensor put_together(const json& description, const std::function<at::Tensor(const char*)>& part) {
  const auto kind = read_member<std::string>(description, "kind");
  if (const std::optional<at::ScalarType> dtype = value_in(kDtypesAsBytes, kind)) {
    return part("bytes").view(*dtype).squeeze(-1);
  }
  const at::Tensor values = part("values");
  if (kind == "quantized") {
    return at::_make_per_tensor_quantized_tensor(values, read_member<double>(description, "scale"),
                                                 read_member<int64_t>(description, "zero_point"));
  }
  if (kind == "quantized_by_channel") {
    const auto axis = read_member<int64_t>(description, "axis");
    const at::Tensor scales = part("scales");
    if (axis < 0 || scales.numel() != values.size(axis)) {
      throw IoError(fmt::format("a quantized tensor of {} has {} scales", describe(values), scales.numel()));
    }
    return at::_make_per_channel_quantized_tensor(values, scales, part("zero_points"), axis);
  }
  const std::optional<at::Layout> layout = value_in(kSparseLayouts, kind);
  if (!layout) {
    throw IoError(fmt::format("it has a tensor of the unknown kind '{}'", shorten(kind)));
  }
  const auto size = read_member<std::vector<int64_t>>(description, "size");
  const at::TensorOptions options = values.options().layout(layout);
  if (layout == at::kSparse) {
    const at::Tensor indices = part("indices");
    const auto is_coalesced = read_member<bool>(description, "is_coalesced");
    at::_validate_sparse_coo_tensor_args(indices, values, size, is_coalesced);
    return at::_sparse_coo_tensor_unsafe(indices, values, size, options, is_coalesced);
  }
  const at::Tensor compressed = part("compressed_indices");
  const at::Tensor plain = part("plain_indices");
  at::_validate_sparse_compressed_tensor_args(compressed, plain, values, size, *layout);
  return at::_sparse_compressed_tensor_unsafe(compressed, plain, values, size, options);
}

std::string name_of_part(const std::string& name, std::string_view part) {
  return fmt::format("{}:{}", name, part);
}

/// Adds the tensor or its parts to `plain`, and returns its description. That is null if it needs none.
json encode_into(TensorDict& plain, const std::string& name, const at::Tensor& tensor) {
  TensorPieces pieces = tensor.defined() ? take_apart(tensor) : TensorPieces();
  if (pieces.parts.empty()) {
    plain.set(name, tensor);
  }
  for (const auto& [part, content] : pieces.parts) {
    if (json inner = encode_into(plain, name_of_part(name, part), content); !inner.is_null()) {
      pieces.description[part] = std::move(inner);
    }
  }
  return pieces.description;
}

at::Tensor decode_from(const TensorDict& plain, const std::string& name, const json& description,
                       std::set<std::string>& used) {
  if (description.is_null()) {
    return plain[*used.insert(name).first];
  }
  return put_together(description, [&](const char* part) {
    return decode_from(plain, name_of_part(name, part), description.value(part, json()), used);
  });
}

}  // namespace

EncodedTensors encode_tensors(const TensorDict& tensors) {
  EncodedTensors encoded;
  json descriptions;
  for (const auto& [name, tensor] : tensors) {
    if (json description = encode_into(encoded.tensors, name, tensor); !description.is_null()) {
      descriptions[name] = std::move(description);
    }
  }
  if (!descriptions.is_null()) {
    encoded.metadata[kEncodingsKey] = dump_json(descriptions);
  }
  return encoded;
}

TensorDict decode_tensors(EncodedTensors encoded) {
  const auto text = encoded.metadata.find(kEncodingsKey);
  if (text == encoded.metadata.end()) {
    return std::move(encoded.tensors);
  }
  TensorDict decoded;
  std::set<std::string> parts;
  const JsonObject descriptions = JsonObject::parse(text->second);
  for (const auto& item : descriptions.json().items()) {
    decoded.set(item.key(), decode_from(encoded.tensors, item.key(), item.value(), parts));
  }
  for (const auto& [name, tensor] : encoded.tensors) {
    if (!parts.contains(name)) {
      decoded.set(name, tensor);
    }
  }
  return decoded;
}

at::Tensor as_plain_bytes(const at::Tensor& tensor) {
  const at::Tensor dense = tensor.layout() == at::kStrided ? tensor.detach() : tensor.detach().to_dense();
  return dense.cpu().resolve_conj().resolve_neg().contiguous();
}

at::Tensor copy_on_cpu(const at::Tensor& tensor) {
  return tensor.is_cpu() ? tensor.detach().clone() : tensor.detach().cpu();
}

bool are_identical(const at::Tensor& a, const at::Tensor& b) {
  const EncodedTensors first = encode_tensors({{"", a}});
  const EncodedTensors second = encode_tensors({{"", b}});
  return first.metadata == second.metadata &&
         std::ranges::equal(first.tensors.tensors(), second.tensors.tensors(), [](const auto& x, const auto& y) {
           return x.scalar_type() == y.scalar_type() && x.sizes() == y.sizes() &&
                  (x.numel() == 0 || std::memcmp(as_plain_bytes(x).const_data_ptr(), as_plain_bytes(y).const_data_ptr(),
                                                 x.nbytes()) == 0);
         });
}

}  // namespace stoker
