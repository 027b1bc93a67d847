#pragma once

#include <c10/core/Device.h>
#include <c10/core/Layout.h>
#include <c10/core/MemoryFormat.h>
#include <c10/core/ScalarType.h>
#include <nlohmann/json.hpp>

// `torch.export` numbers these otherwise than LibTorch does. A number that is not known is an `IoError`.
namespace stoker::exported {

at::ScalarType read_dtype(const nlohmann::json& number);
at::Layout read_layout(const nlohmann::json& number);
at::MemoryFormat read_memory_format(const nlohmann::json& number);
/// Leaves out the index, since a model is moved as a whole.
at::Device read_device(const nlohmann::json& device);

/// The JSON library would also convert a float, even one that is out of range.
int64_t read_integer(const nlohmann::json& number);

}  // namespace stoker::exported
