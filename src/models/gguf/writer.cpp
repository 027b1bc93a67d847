#include "models/gguf/writer.h"

#include <type_traits>
#include <utility>

#include <ATen/ATen.h>
#include <c10/util/accumulate.h>
#include <fmt/format.h>

#include <stoker/core/error.h>

#include "io/files/file.h"

namespace stoker::models {
namespace {

constexpr uint64_t kGgufAlignment = 32;
/// In Q8_0, this many values of a row share one f16 scale.
constexpr int64_t kBlockSize = 32;

constexpr uint32_t type_code(uint32_t /*value*/) {
  return 4;
}
constexpr uint32_t type_code(int32_t /*value*/) {
  return 5;
}
constexpr uint32_t type_code(float /*value*/) {
  return 6;
}
constexpr uint32_t type_code(bool /*value*/) {
  return 7;
}
constexpr uint32_t type_code(std::string_view /*value*/) {
  return 8;
}
template <class Item>
constexpr uint32_t type_code(const std::vector<Item>& /*value*/) {
  return 9;
}

template <class Number>
  requires std::is_arithmetic_v<Number>
void put(std::string& bytes, Number value) {
  bytes.append(reinterpret_cast<const char*>(&value), sizeof value);
}

void put(std::string& bytes, std::string_view text) {
  put(bytes, uint64_t{text.size()});
  bytes += text;
}

template <class Item>
void put(std::string& bytes, const std::vector<Item>& items) {
  put(bytes, type_code(Item()));
  put(bytes, uint64_t{items.size()});
  for (const Item& item : items) {
    put(bytes, item);
  }
}

uint64_t padding_after(uint64_t bytes) {
  return (kGgufAlignment - (bytes % kGgufAlignment)) % kGgufAlignment;
}

}  // namespace

template <class Value>
void GgufWriter::set(std::string_view key, const Value& value) {
  put(metadata_, key);
  put(metadata_, type_code(value));
  put(metadata_, value);
  ++num_keys_;
}

void GgufWriter::set_flag(std::string_view key, bool value) {
  set(key, value);
}

void GgufWriter::set_count(std::string_view key, int64_t value) {
  set(key, static_cast<uint32_t>(value));
}

void GgufWriter::set_number(std::string_view key, double value) {
  set(key, static_cast<float>(value));
}

void GgufWriter::set_text(std::string_view key, std::string_view value) {
  set(key, value);
}

void GgufWriter::set_list(std::string_view key, const std::vector<std::string>& values) {
  set(key, values);
}

void GgufWriter::set_list(std::string_view key, const std::vector<int32_t>& values) {
  set(key, values);
}

void GgufWriter::set_list(std::string_view key, const std::vector<float>& values) {
  set(key, values);
}

void GgufWriter::add_tensor(std::string name, std::vector<int64_t> shape, GgmlType type,
                            std::function<at::Tensor()> values) {
  type = type == GgmlType::Q8_0 && shape.back() % kBlockSize != 0 ? GgmlType::F16 : type;
  tensors_.push_back({std::move(name), std::move(shape), type, std::move(values)});
}

uint64_t GgufWriter::Entry::bytes() const {
  const auto count = static_cast<uint64_t>(c10::multiply_integers(shape));
  if (type == GgmlType::Q8_0) {
    return count / kBlockSize * (kBlockSize + sizeof(at::Half));
  }
  return count * (type == GgmlType::F16 ? sizeof(at::Half) : sizeof(float));
}

at::Tensor GgufWriter::Entry::encoded() const {
  const auto checked = [this](const at::Tensor& stored) {
    if (!stored.isfinite().all().item<bool>()) {
      throw ModelError(fmt::format("the weight '{}' has a NaN, or a value that is too large for 16 bits", name));
    }
    return stored.contiguous();
  };
  const at::Tensor given = values().cpu();
  if (type != GgmlType::Q8_0) {
    return checked(given.to(type == GgmlType::F16 ? at::kHalf : at::kFloat));
  }
  const at::Tensor blocks = given.to(at::kFloat).reshape({-1, kBlockSize});
  const at::Tensor scales = blocks.abs().amax(1, /*keepdim=*/true) / 127;
  const at::Tensor steps = blocks.div(scales).nan_to_num_(0, 0, 0).round_().to(at::kChar);
  return at::cat({checked(scales.to(at::kHalf)).view(at::kChar), steps}, 1);
}

void GgufWriter::save(const std::filesystem::path& path) const {
  std::string header = "GGUF";
  put(header, uint32_t{3});
  put(header, uint64_t{tensors_.size()});
  put(header, num_keys_);
  header += metadata_;
  uint64_t offset = 0;
  for (const Entry& tensor : tensors_) {
    put(header, tensor.name);
    put(header, static_cast<uint32_t>(tensor.shape.size()));
    for (size_t left = tensor.shape.size(); left > 0; --left) {  // ggml lists the innermost first.
      put(header, tensor.shape[left - 1]);
    }
    put(header, static_cast<uint32_t>(tensor.type));
    put(header, offset);
    offset += tensor.bytes() + padding_after(tensor.bytes());
  }
  AtomicFile file(path);
  const auto write_aligned = [&](const void* data, uint64_t bytes) {
    file.write(data, bytes);
    file.write(std::string(kGgufAlignment, '\0').data(), padding_after(bytes));
  };
  write_aligned(header.data(), header.size());
  for (const Entry& tensor : tensors_) {
    const at::Tensor stored = tensor.encoded();
    write_aligned(stored.const_data_ptr(), stored.nbytes());
  }
  file.commit();
}

}  // namespace stoker::models
