#pragma once

#include "kernels/cpu/simd/functions.h"

namespace stoker::simd::STOKER_INSTRUCTION_SET {

inline void lstm_cell(const LstmUnits& units, float* gates, float* cell, float* output) {
  for_each_vector(units.count, [=](int64_t i, auto part) {
    const auto activate_gate = [&](int64_t gate, auto function) {
      float* place = gates + (gate * units.gate_stride) + i;
      const Floats value = function(load(place, part));
      store(place, value, part);
      return value;
    };
    const auto sigmoid = [](Floats x) { return logistic(x); };
    const Floats written = activate_gate(0, sigmoid) * activate_gate(2, [](Floats x) { return hyperbolic_tangent(x); });
    const Floats state = (activate_gate(1, sigmoid) * load(units.previous_cell + i, part)) + written;
    store(cell + i, state, part);
    store(output + i, activate_gate(3, sigmoid) * hyperbolic_tangent(state), part);
  });
}

/// A gradient fades over the time steps, and would end as denormal numbers, on which many processors are slow.
inline Floats unless_faded(Floats gradient) {
  return (gradient < 0.0F ? -gradient : gradient) < 1e-30F ? Floats{} : gradient;
}

inline void lstm_cell_backward(const LstmUnits& units, const float* gates, const float* cell,
                               const LstmGradients& gradients, float* output) {
  for_each_vector(units.count, [=](int64_t i, auto part) {
    const auto gate = [&](int64_t which) { return load(gates + (which * units.gate_stride) + i, part); };
    const auto put = [&](int64_t which, Floats gradient) {
      store(gradients.gates + (which * units.gate_stride) + i, unless_faded(gradient), part);
    };
    const Floats input_gate = gate(0);
    const Floats forget_gate = gate(1);
    const Floats candidate = gate(2);
    const Floats output_gate = gate(3);
    const Activated squashed = tanh(load(cell + i, part));
    const Floats given = load(gradients.output + i, part);
    const Floats of_cell = load(gradients.cell + i, part) + (given * output_gate * squashed.slope);
    put(0, of_cell * candidate * input_gate * (1.0F - input_gate));
    put(1, of_cell * load(units.previous_cell + i, part) * forget_gate * (1.0F - forget_gate));
    put(2, of_cell * input_gate * (1.0F - (candidate * candidate)));
    put(3, given * squashed.value * output_gate * (1.0F - output_gate));
    store(gradients.cell + i, unless_faded(of_cell * forget_gate), part);
    store(output + i, output_gate * squashed.value, part);
  });
}

}  // namespace stoker::simd::STOKER_INSTRUCTION_SET
