#pragma once

#include "kernels/cpu/simd/attention.h"
#include "kernels/cpu/simd/cached_attention.h"
#include "kernels/cpu/simd/gemm.h"
#include "kernels/cpu/simd/norm.h"
#include "kernels/cpu/simd/rotary.h"
#include "kernels/cpu/simd/update.h"

namespace stoker::simd::STOKER_INSTRUCTION_SET {

inline constexpr Kernels kTable{.instruction_set = kLanes == 16 ? "AVX-512" : "AVX2",
                                .tile_rows = kTileRows,
                                .tile_columns = kTileColumns,
                                .gemm = gemm,
                                .activate = activate,
                                .activate_backward = activate_backward,
                                .chain = chain,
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
                                .cross_entropy = cross_entropy,
                                .find_above = find_above,
                                .sum_squares = sum_squares,
                                .adam = adam,
                                .adam_8bit = adam_8bit};

}  // namespace stoker::simd::STOKER_INSTRUCTION_SET
