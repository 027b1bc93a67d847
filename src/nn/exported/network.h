#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <stoker/core/model_output.h>

#include "io/exported/export_archive.h"
#include "nn/exported/module_tree.h"
#include "nn/exported/placement.h"
#include "nn/exported/program.h"

namespace stoker::exported {

/// Holds a loaded archive: its modules, and its one or two graphs over their weights.
class Network {
 public:
  explicit Network(const std::filesystem::path& path) : Network(path, TensorDict()) {}

  /// The first input gets the field `input_name` if the batch has none of its own name.
  ModelOutput forward(const Batch& batch, const std::string& input_name);

  const ModuleTree& tree() const { return tree_; }
  const Archive& archive() const { return archive_; }
  const std::vector<ExportedInput>& inputs() const { return main_.program->shapes.inputs(); }
  /// Says what is lost because the archive has a graph for one mode only, or returns an empty text.
  std::string mode_warning() const;

 private:
  /// Holds a program, and where each tensor of its signature's state is found.
  struct BoundProgram {
    explicit BoundProgram(const SerializedProgram& serialized) : program(std::make_shared<Program>(serialized)) {}

    std::shared_ptr<Program> program;
    /// This is null for a constant.
    std::vector<const at::Tensor*> owned{};
    /// The constants are in no module, so they follow the weights' device and dtype when they are next used.
    std::vector<at::Tensor> constants{};
    std::optional<Placement> constants_placement{};
  };

  /// Remembers the dtype that a weight was exported in.
  struct Weight {
    const at::Tensor* tensor;
    at::ScalarType exported_dtype;
  };

  /// The archive fills `weights`, and the modules then take them.
  Network(const std::filesystem::path& path, TensorDict weights);

  std::vector<Program*> programs() const;
  void bind(BoundProgram& bound);
  Placement placement_for(const Program& program, const Batch& batch) const;
  static void place_constants(BoundProgram& bound, const Placement& placement);

  Archive archive_;
  BoundProgram main_;
  std::optional<BoundProgram> training_;
  ModuleTree tree_;
  std::vector<Weight> floating_weights_;
};

}  // namespace stoker::exported
