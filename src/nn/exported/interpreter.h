#pragma once

#include <memory>
#include <vector>

#include "nn/exported/placement.h"
#include "nn/exported/program.h"

namespace stoker::exported {

/// Holds the values of one forward pass, and computes them by calling LibTorch's dispatcher. Autograd records those
/// calls as it does any others, and so provides the backward pass.
class Interpreter {
 public:
  Interpreter(std::shared_ptr<const Program> program, const Placement& placement);

  void set(ValueId value, at::Tensor tensor) { values_[value] = std::move(tensor); }
  /// Makes `run` leave out whatever depends on this input.
  void set_missing(ValueId value);
  void run() { run(program_->graph.nodes); }
  /// Returns None for a value that was left out.
  const c10::IValue& get(ValueId value) const;

 private:
  class Recomputation;

  void run(const Nodes& nodes);
  void run(const Node& node);
  void call(const Node& node);
  void call_operator(const Node& node, const c10::OperatorHandle& op);
  void run_under_autocast(const Node& node);
  void run_recomputed(const Node& block);
  void run_fused(const Nodes& nodes);
  void free_last_uses(const Node& node);
  bool leaves_out(const Node& node);
  c10::IValue resolve(const Argument& argument) const;
  void store(const Result& result, c10::IValue value);

  std::shared_ptr<const Program> program_;
  Placement placement_;
  std::vector<c10::IValue> values_;
  /// This is indexed by a value's base, and stays empty unless an input is missing.
  std::vector<bool> is_missing_;
  std::vector<c10::IValue> stack_;
};

}  // namespace stoker::exported
