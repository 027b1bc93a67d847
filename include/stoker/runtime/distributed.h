#pragma once

#include <cstdint>
#include <vector>

#include <ATen/core/Tensor.h>

// The ranks are those that torchrun, mpirun or srun started. Without a launcher there is one, and all of this still
// works.

namespace stoker {

int64_t get_rank();
/// Among the ranks on this machine.
int64_t get_local_rank();
int64_t get_world_size();
bool is_main_process();

enum class ReduceOp : uint8_t { Mean, Sum };

// Every rank must make these calls, in the same order. Each throws a `RankError` where one does not come.

/// The same value on every rank.
double reduce_value(double value, ReduceOp reduction = ReduceOp::Mean);
/// A new tensor on the same device, with no gradient. The mean of whole numbers is a floating-point tensor.
at::Tensor reduce_value(const at::Tensor& value, ReduceOp reduction = ReduceOp::Mean);
/// Each rank's tensor, in their order and on the device of this one's. Their shapes may differ.
std::vector<at::Tensor> gather_value(const at::Tensor& value);
/// Returns once every rank has called it.
void barrier();

}  // namespace stoker
