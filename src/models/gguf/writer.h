#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include <ATen/core/Tensor.h>

namespace stoker::models {

/// The values are ggml's.
// NOLINTNEXTLINE(readability-identifier-naming): Q8_0 is ggml's name.
enum class GgmlType : uint8_t { F32 = 0, F16 = 1, Q8_0 = 8 };

/// Collects the metadata and the tensors of a file in version 3 of the GGUF format.
class GgufWriter {
 public:
  void set_flag(std::string_view key, bool value);
  void set_count(std::string_view key, int64_t value);
  void set_number(std::string_view key, double value);
  void set_text(std::string_view key, std::string_view value);
  void set_list(std::string_view key, const std::vector<std::string>& values);
  void set_list(std::string_view key, const std::vector<int32_t>& values);
  void set_list(std::string_view key, const std::vector<float>& values);

  /// `values` is called only while the tensor is written. A matrix that Q8_0 cannot cut into blocks becomes F16.
  void add_tensor(std::string name, std::vector<int64_t> shape, GgmlType type, std::function<at::Tensor()> values);
  void save(const std::filesystem::path& path) const;

 private:
  struct Entry {
    std::string name;
    std::vector<int64_t> shape;
    GgmlType type;
    std::function<at::Tensor()> values;

    uint64_t bytes() const;
    at::Tensor encoded() const;
  };

  template <class Value>
  void set(std::string_view key, const Value& value);

  std::string metadata_;
  uint64_t num_keys_ = 0;
  std::vector<Entry> tensors_;
};

}  // namespace stoker::models
