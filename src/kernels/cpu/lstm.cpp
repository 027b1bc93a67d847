#include <algorithm>

#include "kernels/cpu/device_kernels.h"
#include "kernels/cpu/dispatch.h"
#include "kernels/cpu/gemm.h"
#include "kernels/cpu/parallel.h"

namespace stoker::fused::cpu {
namespace {

constexpr int64_t kGates = 4;

/// Shares each time step among the threads. A thread gets the same units at every step, so that its part of the packed
/// recurrent weight stays in its cache.
class Recurrence {
 public:
  explicit Recurrence(const LstmKernel::Sequence& sequence)
      : rows_(sequence.cells.size(1)),
        units_(sequence.cells.size(2)),
        block_(cpu_kernels().tile_columns),
        blocks_((units_ + block_ - 1) / block_),
        threads_(threads_for(std::max<int64_t>(rows_, 4) * units_ * units_ / 4)),
        bands_(std::min((threads_ + blocks_ - 1) / blocks_, rows_)),
        panels_(empty_floats({blocks_, kGates * units_ * block_})) {}

  /// Returns room for a block of units: a panel for each gate, or one panel that is as deep as all four.
  float* panels_of(Span units) const { return mutable_floats_of(panels_) + (units.begin * kGates * units_); }

  void for_each_block(c10::function_ref<void(Span units)> work) const {
    for_each_row(blocks_, std::min(threads_, blocks_), [&](int64_t block, int64_t /*part*/) { work(units_of(block)); });
  }

  void run_step(c10::function_ref<void(Span units, Span rows)> work) const {
    for_each_row(blocks_ * bands_, threads_, [&](int64_t task, int64_t /*part*/) {
      work(units_of(task / bands_), share_of(rows_, task % bands_, bands_));
    });
  }

 private:
  Span units_of(int64_t block) const { return {block * block_, std::min((block + 1) * block_, units_)}; }

  int64_t rows_;
  int64_t units_;
  int64_t block_;
  int64_t blocks_;
  int64_t threads_;
  int64_t bands_;
  at::Tensor panels_;
};

/// These two view one time step of a contiguous [steps, rows, features] tensor.
simd::Rows step_of(const at::Tensor& sequence, int64_t step) {
  return {floats_of(sequence) + (step * sequence.size(1) * sequence.size(2)), sequence.size(2)};
}
simd::OutputRows mutable_step_of(const at::Tensor& sequence, int64_t step) {
  return {mutable_floats_of(sequence) + (step * sequence.size(1) * sequence.size(2)), sequence.size(2)};
}

simd::Rows state_before(const at::Tensor& states, const at::Tensor& first, int64_t step) {
  return step > 0 ? step_of(states, step - 1) : simd::Rows{floats_of(first), first.size(1)};
}

at::Tensor lstm_forward(const LstmKernel::Sequence& sequence) {
  const simd::Kernels& table = cpu_kernels();
  const int64_t steps = sequence.cells.size(0);
  const int64_t width = sequence.cells.size(2);
  const Recurrence recurrence(sequence);
  const auto panel_of = [&](Span units, int64_t gate) {
    return recurrence.panels_of(units) + (gate * width * table.tile_columns);
  };
  const simd::Matrix weight{floats_of(sequence.recurrent_weight), 1, width};
  recurrence.for_each_block([&](Span units) {
    for (int64_t gate = 0; gate < kGates; ++gate) {
      table.pack_panel(weight.from(0, (gate * width) + units.begin), width, units.size(), panel_of(units, gate));
    }
  });
  at::Tensor states = empty_floats({steps + 1, sequence.cells.size(1), width});
  for (int64_t step = 0; step < steps; ++step) {
    const simd::Rows hidden = state_before(states, sequence.first_hidden, step);
    const simd::Rows previous_cells = state_before(sequence.cells, sequence.first_cell, step);
    const simd::OutputRows gates = mutable_step_of(sequence.gates, step);
    const simd::OutputRows cells = mutable_step_of(sequence.cells, step);
    const simd::OutputRows outputs = mutable_step_of(states, step);
    recurrence.run_step([&](Span units, Span rows) {
      for (int64_t gate = 0; gate < kGates; ++gate) {
        table.multiply_panel({.rows = rows.size(),
                              .columns = units.size(),
                              .depth = width,
                              .left = {hidden[rows.begin], width},
                              .panel = panel_of(units, gate),
                              .result = {gates[rows.begin] + (gate * width) + units.begin, gates.stride}});
      }
      for (int64_t row = rows.begin; row < rows.end; ++row) {
        table.lstm_cell({units.size(), width, previous_cells[row] + units.begin}, gates[row] + units.begin,
                        cells[row] + units.begin, outputs[row] + units.begin);
      }
    });
  }
  std::copy_n(step_of(sequence.cells, steps - 1).data, sequence.first_cell.numel(),
              mutable_step_of(states, steps).data);
  return states;
}

LstmKernel::Gradients lstm_backward(const LstmKernel::Sequence& sequence, const at::Tensor& gradient) {
  const simd::Kernels& table = cpu_kernels();
  const int64_t steps = sequence.cells.size(0);
  const int64_t width = sequence.cells.size(2);
  const Recurrence recurrence(sequence);
  const simd::Matrix weight{floats_of(sequence.recurrent_weight), width, 1};
  recurrence.for_each_block([&](Span units) {
    table.pack_panel(weight.from(0, units.begin), kGates * width, units.size(), recurrence.panels_of(units));
  });
  // Each step adds to its own slice what the next step passes back. The last slice carries the cell state's gradient.
  const at::Tensor sums = gradient.clone(at::MemoryFormat::Contiguous);
  const at::Tensor of_gates = empty_floats(sequence.gates.sizes());
  const at::Tensor states = empty_floats(sums.sizes());
  std::copy_n(floats_of(sequence.first_hidden), sequence.first_hidden.numel(), mutable_floats_of(states));
  const simd::OutputRows of_cells = mutable_step_of(sums, steps);
  for (int64_t step = steps - 1; step >= 0; --step) {
    const simd::Rows previous_cells = state_before(sequence.cells, sequence.first_cell, step);
    const simd::Rows gates = step_of(sequence.gates, step);
    const simd::Rows cells = step_of(sequence.cells, step);
    const simd::OutputRows of_outputs = mutable_step_of(sums, step);
    const simd::OutputRows of_own_gates = mutable_step_of(of_gates, step);
    const simd::OutputRows outputs = mutable_step_of(states, step + 1);
    recurrence.run_step([&](Span units, Span rows) {
      if (step + 1 < steps) {
        table.multiply_panel({.rows = rows.size(),
                              .columns = units.size(),
                              .depth = kGates * width,
                              .left = {step_of(of_gates, step + 1)[rows.begin], kGates * width},
                              .panel = recurrence.panels_of(units),
                              .result = {of_outputs[rows.begin] + units.begin, width}});
      }
      for (int64_t row = rows.begin, unit = units.begin; row < rows.end; ++row) {
        table.lstm_cell_backward(
            {units.size(), width, previous_cells[row] + unit}, gates[row] + unit, cells[row] + unit,
            {.output = of_outputs[row] + unit, .cell = of_cells[row] + unit, .gates = of_own_gates[row] + unit},
            outputs[row] + unit);
      }
    });
  }
  return {.projection = of_gates, .first_cell = sums[steps], .hidden_inputs = states.narrow(0, 0, steps)};
}

}  // namespace

LstmKernel lstm_kernel() {
  return {.accepts = fit_cpu_gemm, .forward = lstm_forward, .backward = lstm_backward};
}

}  // namespace stoker::fused::cpu
