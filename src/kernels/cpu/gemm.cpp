#include "kernels/cpu/gemm.h"

#include <stoker/runtime/autocast.h>

#include "kernels/cpu/dispatch.h"
#include "kernels/cpu/parallel.h"
#include "kernels/cpu/shared_sum.h"

namespace stoker::fused::cpu {
namespace {

/// Returns the number of row bands into which `parts` threads should split a GEMM, so that each reads the least.
int64_t row_bands_for(const simd::GemmProblem& problem, int64_t parts) {
  const auto reading = [&](int64_t bands) { return (problem.rows / bands) + (problem.columns * bands / parts); };
  int64_t best = parts;
  for (int64_t bands = parts - 1; bands >= 1; --bands) {
    best = parts % bands == 0 && reading(bands) < reading(best) ? bands : best;
  }
  return best;
}

simd::GemmProblem part_of_gemm(simd::GemmProblem problem, Span rows, Span columns) {
  problem.rows = rows.size();
  problem.columns = columns.size();
  problem.left = problem.left.from(rows.begin, 0);
  problem.right = problem.right.from(0, columns.begin);
  problem.bias = problem.bias != nullptr ? problem.bias + columns.begin : nullptr;
  for (simd::OutputRows* output : {&problem.result, &problem.slopes}) {
    output->data = output->data != nullptr ? (*output)[rows.begin] + columns.begin : nullptr;
  }
  return problem;
}

}  // namespace

GemmOperand::GemmOperand(const at::Tensor& tensor) : columns_(tensor.size(-1)), rows_(tensor.numel() / columns_) {
  if (tensor.dim() == 2 && (tensor.stride(0) == 1 || tensor.stride(1) == 1)) {
    memory_ = tensor;
    matrix_ = {floats_of(memory_), tensor.stride(0), tensor.stride(1)};
  } else {
    memory_ = tensor.contiguous();
    matrix_ = {floats_of(memory_), columns_, 1};
  }
}

void gemm(const simd::GemmProblem& problem) {
  const simd::Kernels& table = cpu_kernels();
  const int64_t parts = threads_for(std::max<int64_t>(problem.rows, 16) * problem.columns * problem.depth / 16);
  const int64_t bands = row_bands_for(problem, parts);
  run_parts(parts, [&](int64_t part) {
    const Span rows = share_of(problem.rows, part % bands, bands, table.tile_rows);
    const Span columns = share_of(problem.columns, part / bands, parts / bands, table.tile_columns);
    if (rows.size() > 0 && columns.size() > 0) {
      table.gemm(part_of_gemm(problem, rows, columns), thread_scratch(simd::kGemmScratch));
    }
  });
}

void through_activation(const simd::ActivatedRows& rows) {
  const int64_t parts = threads_for(rows.rows * rows.columns);
  const SharedSum of_others(parts - 1, {rows.columns});
  run_parts(parts, [&](int64_t part) {
    const Span own = share_of(rows.rows, part, parts);
    simd::ActivatedRows share = rows;
    share.rows = own.size();
    share.given += own.begin * rows.columns;
    if (rows.kept != nullptr) {
      share.kept += own.begin * rows.columns;
      share.result += own.begin * rows.columns;
    }
    share.sums = part > 0 && rows.sums != nullptr ? of_others.of(part - 1) : rows.sums;
    cpu_kernels().through_activation(share);
  });
  if (parts > 1 && rows.sums != nullptr) {
    cpu_kernels().add(floats_of(of_others.total()), rows.columns, rows.sums);
  }
}

bool fit_cpu_gemm(at::ArrayRef<at::Tensor> tensors) {
  return fit_cpu_kernels(tensors) && !autocast_dtype(at::kCPU);
}

bool fit_cpu_gemm_mixed(at::ArrayRef<at::Tensor> tensors) {
  return product_dtype() != at::kHalf && fit_cpu_kernels_mixed(tensors);
}

bool fit_cpu_layer(at::ArrayRef<at::Tensor> inputs) {
  return fit_cpu_gemm_mixed(inputs.front()) && fit_cpu_kernels(inputs.slice(1));
}

at::ScalarType product_dtype() {
  return autocast_dtype(at::kCPU).value_or(at::kFloat);
}

}  // namespace stoker::fused::cpu
