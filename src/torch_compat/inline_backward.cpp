#include "torch_compat/inline_backward.h"

#include <algorithm>
#include <string_view>
#include <typeinfo>
#include <utility>
#include <vector>

#include <c10/core/GradMode.h>
#include <c10/util/ScopeExit.h>
#include <c10/util/SmallVector.h>
#include <torch/csrc/autograd/anomaly_mode.h>
#include <torch/csrc/autograd/engine.h>
#include <torch/csrc/autograd/functions/accumulate_grad.h>

#include "torch_compat/autograd_state.h"
#include "torch_compat/kernel_node.h"
#include "torch_compat/ordinary_tensor.h"

namespace stoker {
namespace {

/// Nodes are found by a linear search. A larger graph's arithmetic hides the engine's cost anyway.
constexpr size_t kMostInlineNodes = 96;

thread_local bool is_running_inline = false;

/// The operators' derivatives share no base class, only a namespace. The two spellings are those of the two C++ ABIs.
bool is_libtorchs(const std::type_info& node) {
  const std::string_view name = node.name();
  return node == typeid(torch::autograd::AccumulateGrad) || name.starts_with("N5torch8autograd9generated") ||
         name.starts_with("struct torch::autograd::generated::");
}

/// Makes a gradient that nothing else holds its leaf's own. LibTorch would do so too, but through a detached copy.
bool hand_to_leaf(const torch::autograd::Node& node, at::Tensor& gradient) {
  if (typeid(node) != typeid(torch::autograd::AccumulateGrad) || !gradient.defined()) {
    return false;
  }
  // NOLINTNEXTLINE(cppcoreguidelines-pro-type-static-cast-downcast): the type was just checked.
  const at::Tensor& leaf = static_cast<const torch::autograd::AccumulateGrad&>(node).variable;
  const bool is_free = gradient.use_count() == 1 && torch::autograd::impl::get_autograd_meta(gradient) == nullptr;
  if (!is_free || !leaf.is_leaf() || !leaf.requires_grad() || leaf.grad().defined() || !is_ordinary_tensor(leaf) ||
      !is_ordinary_tensor(gradient) || !leaf.is_contiguous() || gradient.strides() != leaf.strides()) {
    return false;
  }
  leaf.mutable_grad() = std::move(gradient);
  return true;
}

/// Runs a graph's nodes in the engine's order, so that sums of gradients have the same bits.
class InlineGraph {
 public:
  using Node = torch::autograd::Node;

  /// Returns false if the graph needs the engine.
  bool collect(Node& root) {
    tasks_.push_back({.node = &root});
    for (size_t visited = 0; visited < tasks_.size();) {  // The list grows meanwhile.
      Node& node = *tasks_[visited++].node;
      if ((!is_libtorchs(typeid(node)) && dynamic_cast<KernelNode*>(&node) == nullptr) || needs_engine(node)) {
        return false;
      }
      for (const torch::autograd::Edge& edge : node.next_edges()) {
        if (edge.is_valid() && !count_edge_to(*edge.function)) {
          return false;
        }
      }
    }
    return true;
  }

  void run(const at::Tensor& gradient, uint32_t position) {
    add(tasks_.front(), position, gradient);
    for (c10::SmallVector<Task*> ready = {&tasks_.front()}; !ready.empty();) {
      auto* const latest =
          std::ranges::max_element(ready, {}, [](const Task* task) { return task->node->sequence_nr(); });
      Task& task = **latest;
      ready.erase(latest);
      torch::autograd::variable_list results = apply(task);
      for (size_t i = 0; i < task.node->num_outputs(); ++i) {
        if (const torch::autograd::Edge& edge = task.node->next_edge(i); edge.is_valid()) {
          Task& next = *find(*edge.function);
          add(next, edge.input_nr, std::move(results.at(i)));
          if (--next.edges_awaited == 0) {
            ready.push_back(&next);
          }
        }
      }
    }
  }

 private:
  struct Task {
    Node* node;
    int edges_awaited = 0;
    torch::autograd::variable_list gradients{};
  };

  static bool needs_engine(Node& node) {
    bool is_on_cpu = true;
    for (size_t i = 0; i < node.num_inputs(); ++i) {
      is_on_cpu =
          is_on_cpu && (node.input_metadata(i).was_default_constructed() || node.input_metadata(i).device().is_cpu());
    }
    return !is_on_cpu || !node.pre_hooks().empty() || !node.post_hooks().empty() || !node.tensor_pre_hooks().empty() ||
           !node.retains_grad_hooks().empty() || node.tensor_post_acc_grad_hooks() != nullptr;
  }

  Task* find(const Node& node) { return std::ranges::find(tasks_, &node, &Task::node); }

  bool count_edge_to(Node& node) {
    if (Task* found = find(node); found != tasks_.end()) {
      ++found->edges_awaited;
    } else {
      tasks_.push_back({.node = &node, .edges_awaited = 1});
    }
    return tasks_.size() < kMostInlineNodes;
  }

  static void add(Task& task, uint32_t position, at::Tensor gradient) {
    task.gradients.resize(task.node->num_inputs());
    at::Tensor& sum = task.gradients.at(position);
    if (!sum.defined()) {
      sum = std::move(gradient);
    } else if (gradient.defined()) {  // A sparse tensor can be added to a dense one, but not the other way round.
      sum = sum.layout() == at::kStrided ? sum.add(gradient) : gradient.add(sum);
    }
  }

  static bool fit_edges(const Node& node, const torch::autograd::variable_list& gradients) {
    return std::ranges::equal(
        node.next_edges(), gradients, [](const torch::autograd::Edge& edge, const at::Tensor& gradient) {
          if (!edge.is_valid() || !gradient.defined()) {
            return true;
          }
          const auto& expected = edge.function->input_metadata(edge.input_nr);
          return gradient.layout() == at::kStrided && expected.layout() == at::kStrided && gradient.is_cpu() &&
                 gradient.dtype() == expected.dtype() && expected.is_same_shape(gradient);
        });
  }

  static torch::autograd::variable_list apply(Task& task) {
    Node& node = *task.node;
    if (hand_to_leaf(node, task.gradients.front())) {
      return {};
    }
    node.will_release_variables();
    torch::autograd::variable_list results = node(std::exchange(task.gradients, {}));
    if (!fit_edges(node, results)) {  // A derivative may leave it to the engine to undo broadcasting, or to cast.
      torch::autograd::validate_outputs(node.next_edges(), results, [&](const std::string& fault) {
        return "Function " + node.name() + " returned an " + fault;
      });
    }
    node.release_variables();
    return results;
  }

  c10::SmallVector<Task, kMostInlineNodes> tasks_;
};

}  // namespace

bool backward_inline(const at::Tensor& loss, const at::Tensor& gradient) {
  InlineGraph graph;
  if (!loss.is_cpu() || !loss.grad_fn() || in_backward_pass() || torch::autograd::AnomalyMode::is_enabled() ||
      !graph.collect(*loss.grad_fn())) {
    return false;
  }
  const c10::NoGradGuard no_grad;
  is_running_inline = true;
  const auto end = c10::make_scope_exit([] { is_running_inline = false; });
  graph.run(gradient, static_cast<uint32_t>(loss.output_nr()));
  return true;
}

bool in_inline_backward() {
  return is_running_inline;
}

}  // namespace stoker
