#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include <stoker/nn/module_model.h>

namespace stoker {

/// Loads a .pt2 file of `torch.export.save` or `stoker_export.export`, on the CPU. Each argument of `forward` gets the
/// batch field of the same name, and the first gets "inputs" if there is none. The loss is a scalar that `forward`
/// returns alone, first in a tuple, or under "loss". `unwrap_model` gives the modules, under Python's names, and
/// `save_weights` writes a .pt2 file again. Throws a `ModelError` if an operator cannot run, and otherwise an
/// `IoError`.
std::shared_ptr<Model> from_exported(const std::filesystem::path& path);

/// Gives a loss to a model of `from_exported` that returns predictions. Both models share their weights.
std::shared_ptr<Model> supervised(const std::shared_ptr<Model>& exported, Loss loss, SupervisedOptions options = {});

struct ExportedInput {
  std::string name{};
  at::ScalarType dtype = at::kFloat;
  /// A dynamic dimension is -1.
  std::vector<int64_t> shape{};
};

/// Returns the tensor arguments of an exported model's `forward`, in order.
std::vector<ExportedInput> exported_inputs(const Model& exported);

}  // namespace stoker
