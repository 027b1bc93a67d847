#include "kernels/lstm.h"

#include <algorithm>

#include <ATen/TensorOperators.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/linear.h>
#include <ATen/ops/stack.h>

#include "kernels/operation.h"

namespace stoker::fused {
namespace {

// These bounds are from benchmarks/substitution.cpp. Fewer tokens do not repay packing the recurrent weight.
constexpr int64_t kFewestUnits = 4;
constexpr int64_t kFewestTokens = 32;

/// Runs one layer in one direction. Its result has each step's hidden state, and after those the last cell state.
class LstmOperation final : public OperationWithPlainForm {
 public:
  /// These name its inputs, and the two tensors that it saves after them.
  enum Place : uint8_t { Input, InputWeight, Bias, RecurrentWeight, FirstHidden, FirstCell, Gates, Cells };

  explicit LstmOperation(const DeviceKernels& kernels) : kernels_(&kernels) {}

  at::Tensor forward(const Tensors& inputs, Tensors* saved) const override {
    const at::Tensor gates =
        kernels_->linear
            .forward({inputs[Input], inputs[InputWeight], inputs[Bias]}, Activation::None, /*keeps_slopes=*/false)
            .value;
    const at::Tensor cells = at::empty({gates.size(0), gates.size(1), inputs[FirstCell].size(1)}, gates.options());
    if (saved != nullptr) {
      saved->insert(saved->end(), {gates, cells});
    }
    return kernels_->lstm.forward(sequence_of(inputs, gates, cells));
  }

  Tensors backward(const Tensors& saved, const at::Tensor& given, const std::vector<bool>& wanted) const override {
    const LstmKernel::Gradients found = kernels_->lstm.backward(sequence_of(saved, saved[Gates], saved[Cells]), given);
    const auto through_linear = [&](const at::Tensor& input, const at::Tensor& weight, const at::Tensor& gradient,
                                    const std::vector<bool>& asked) {
      return kernels_->linear.backward({.input = input, .weight = weight, .input_shape = input.sizes()}, gradient,
                                       asked);
    };
    Tensors all = through_linear(saved[Input], saved[InputWeight], found.projection, wanted);
    const at::Tensor& recurrent = saved[RecurrentWeight];
    all.push_back(
        through_linear(found.hidden_inputs, recurrent, found.projection, {false, wanted[RecurrentWeight], false})[1]);
    all.push_back(
        through_linear(saved[FirstHidden], recurrent, found.projection[0], {wanted[FirstHidden], false, false})[0]);
    all.push_back(found.first_cell.clone());
    return all;
  }

 private:
  static LstmKernel::Sequence sequence_of(const Tensors& inputs, const at::Tensor& gates, const at::Tensor& cells) {
    return {.gates = gates,
            .cells = cells,
            .recurrent_weight = inputs[RecurrentWeight].contiguous(),
            .first_hidden = inputs[FirstHidden],
            .first_cell = inputs[FirstCell]};
  }

  at::Tensor plain_form(const Tensors& inputs) const override {
    at::Tensor hidden = inputs[FirstHidden];
    at::Tensor cell = inputs[FirstCell];
    Tensors states;
    for (const at::Tensor& projection : at::linear(inputs[Input], inputs[InputWeight], inputs[Bias]).unbind()) {
      const Tensors gates = (projection + at::linear(hidden, inputs[RecurrentWeight])).chunk(4, 1);
      cell = (gates[1].sigmoid() * cell) + (gates[0].sigmoid() * gates[2].tanh());
      hidden = states.emplace_back(gates[3].sigmoid() * cell.tanh());
    }
    states.push_back(cell);
    return at::stack(states);
  }

  const DeviceKernels* kernels_;
};

int64_t directions_of(const LstmCall& call) {
  return call.is_bidirectional ? 2 : 1;
}

/// Returns the two weights of one layer and direction, and then any two biases.
at::TensorList weights_of(const LstmCall& call, int64_t index) {
  const size_t count = call.has_biases ? 4 : 2;
  return call.weights.slice(static_cast<size_t>(index) * count, count);
}

bool has_lstm_shapes(const LstmCall& call) {
  const int64_t directions = directions_of(call);
  if (call.input.dim() != 3 || call.states.size() != 2 || call.states[0].dim() != 3 || call.layers < 1 ||
      call.layers > std::ssize(call.weights) ||
      std::ssize(call.weights) != call.layers * directions * (call.has_biases ? 4 : 2)) {
    return false;
  }
  const int64_t units = call.states[0].size(2);
  const int64_t rows = call.input.size(call.is_batch_first ? 0 : 1);
  bool fits = call.states[0].sizes().equals({call.layers * directions, rows, units}) &&
              call.states[1].is_same_size(call.states[0]);
  for (int64_t index = 0; index < call.layers * directions; ++index) {
    const at::TensorList own = weights_of(call, index);
    fits = fits && own[0].sizes().equals({4 * units, index < directions ? call.input.size(2) : directions * units}) &&
           own[1].sizes().equals({4 * units, units}) &&
           std::ranges::all_of(own.slice(2), [&](const at::Tensor& bias) { return bias.sizes().equals({4 * units}); });
  }
  return fits;
}

}  // namespace

std::optional<std::tuple<at::Tensor, at::Tensor, at::Tensor>> lstm_on_kernels(const LstmCall& call) {
  Tensors all = {call.input};
  all.insert(all.end(), call.states.begin(), call.states.end());
  all.insert(all.end(), call.weights.begin(), call.weights.end());
  const bool is_probability = call.dropout >= 0 && call.dropout < 1;
  if (find_kernel(&DeviceKernels::lstm, all) == nullptr || !std::ranges::all_of(all, &at::Tensor::defined) ||
      !has_lstm_shapes(call) || call.input.size(0) * call.input.size(1) < kFewestTokens ||
      call.states[0].size(2) < kFewestUnits || !is_probability) {
    return std::nullopt;
  }
  const auto operation = std::make_shared<LstmOperation>(kernels_of(call.input.device()));
  at::Tensor hidden = (call.is_batch_first ? call.input.transpose(0, 1) : call.input).contiguous();
  const int64_t steps = hidden.size(0);
  const at::Tensor first_hidden = call.states[0].contiguous();
  const at::Tensor first_cells = call.states[1].contiguous();
  Tensors last_hidden;
  Tensors last_cells;
  for (int64_t layer = 0; layer < call.layers; ++layer) {
    if (layer > 0 && call.is_training && call.dropout > 0) {
      hidden = dropout(hidden, call.dropout);
    }
    Tensors outputs;
    for (int64_t direction = 0; direction < directions_of(call); ++direction) {
      const auto in_order = [&](const at::Tensor& sequence) { return direction == 0 ? sequence : sequence.flip(0); };
      const int64_t index = std::ssize(last_hidden);
      const at::TensorList own = weights_of(call, index);
      const at::Tensor states =
          run_operation(operation, {in_order(hidden), own[0], call.has_biases ? own[2] + own[3] : at::Tensor(), own[1],
                                    first_hidden[index], first_cells[index]});
      outputs.push_back(in_order(states.narrow(0, 0, steps)));
      last_hidden.push_back(states[steps - 1]);
      last_cells.push_back(states[steps]);
    }
    hidden = outputs.size() > 1 ? at::cat(outputs, 2) : outputs.front();
  }
  return std::tuple(call.is_batch_first ? hidden.transpose(0, 1) : hidden, at::stack(last_hidden),
                    at::stack(last_cells));
}

}  // namespace stoker::fused
