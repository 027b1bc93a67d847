#pragma once

#include "kernels/cpu/simd/attention.h"
#include "kernels/cpu/simd/batch_norm.h"
#include "kernels/cpu/simd/cached_attention.h"
#include "kernels/cpu/simd/convolution.h"
#include "kernels/cpu/simd/gemm.h"
#include "kernels/cpu/simd/lstm.h"
#include "kernels/cpu/simd/norm.h"
#include "kernels/cpu/simd/pooling.h"
#include "kernels/cpu/simd/rotary.h"
#include "kernels/cpu/simd/update.h"

namespace stoker::simd::STOKER_INSTRUCTION_SET {

inline constexpr Kernels kTable{.instruction_set = kLanes == 16 ? "AVX-512" : "AVX2",
                                .tile_rows = kTileRows,
                                .tile_columns = kTileColumns,
                                .gemm = gemm,
                                .pack_panel = pack_panel,
                                .multiply_panel = multiply_panel,
                                .activate = activate,
                                .activate_backward = activate_backward,
                                .activate_backward_from_output = activate_backward_from_output,
                                .through_activation = through_activation,
                                .add = add,
                                .gate = gate,
                                .gate_backward = gate_backward,
                                .rotate = rotate,
                                .drop = drop,
                                .normalize = normalize,
                                .normalize_backward = normalize_backward,
                                .attention_scratch = attention_scratch,
                                .attend = attend,
                                .attend_backward = attend_backward,
                                .attend_cached = attend_cached,
                                .convolution_scratch = convolution_scratch,
                                .convolve = convolve,
                                .convolve_backward = convolve_backward,
                                .channel_moments = channel_moments,
                                .batch_norm = batch_norm,
                                .batch_norm_backward = batch_norm_backward,
                                .pooling_scratch = pooling_scratch,
                                .max_pool = max_pool,
                                .max_pool_backward = max_pool_backward,
                                .lstm_cell = lstm_cell,
                                .lstm_cell_backward = lstm_cell_backward,
                                .cross_entropy = cross_entropy,
                                .find_above = find_above,
                                .sum_squares = sum_squares,
                                .adam = adam,
                                .adam_8bit = adam_8bit};

}  // namespace stoker::simd::STOKER_INSTRUCTION_SET
