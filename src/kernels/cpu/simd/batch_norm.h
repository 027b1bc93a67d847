#pragma once

#include "kernels/cpu/simd/functions.h"

// Batch norm takes one channel at a time, so that its second pass finds that channel in the cache.
namespace stoker::simd::STOKER_INSTRUCTION_SET {

/// Calls `visit(offset, part)` for each vector of the channel.
template <class Visit>
[[gnu::always_inline]] inline void for_each_vector_of(const Channel& channel, const Visit& visit) {
  for (int64_t image = 0; image < channel.images; ++image) {
    for_each_vector(channel.pixels, [&](int64_t i, auto part) { visit((image * channel.image_stride) + i, part); });
  }
}

/// Returns how far ahead to prefetch. The planes of a channel lie far apart, so the processor cannot foresee them.
inline int64_t lookahead_in(const Channel& channel) {
  constexpr int64_t kFloatsAhead = 512;
  return channel.pixels > 4 * kFloatsAhead
             ? kFloatsAhead
             : round_up(kFloatsAhead, channel.pixels) / channel.pixels * channel.image_stride;
}

template <class Value>
ChannelMoments moments_of(const Channel& channel, const Value* input) {
  // Sums in double, of the distances from one of the values, do not cancel however large the mean is.
  const float pivot = load(input, Part{1})[0];
  Doubles sums{};
  Doubles squares{};
  const int64_t ahead = lookahead_in(channel);
  for_each_vector_of(channel, [&](int64_t i, auto part) {
    __builtin_prefetch(input + i + ahead);
    const Floats distance = padded(load(input + i, part) - pivot, 0, part);
    const Doubles lower = lower_half(distance);
    const Doubles upper = upper_half(distance);
    sums += lower + upper;
    squares += (lower * lower) + (upper * upper);
  });
  const auto count = static_cast<double>(channel.images * channel.pixels);
  const double shift = sum_of(sums) / count;
  const double variance = (sum_of(squares) / count) - (shift * shift);
  return {.mean = pivot + shift, .variance = variance < 0 ? 0 : variance};
}

template <class Value>
void normalize_channel(const NormalizedChannel& channel, Value* output) {
  const Value* input = channel.input.as<Value>();
  const Value* residual = channel.residual.as<Value>();
  const float scale = channel.inverse_deviation * channel.weight;
  const int64_t ahead = lookahead_in(channel.shape);
  for_each_vector_of(channel.shape, [=](int64_t i, auto part) {
    __builtin_prefetch(input + i + ahead);
    __builtin_prefetch(output + i + ahead, 1);
    Floats values = ((load(input + i, part) - channel.mean) * scale) + channel.bias;
    if (residual != nullptr) {
      __builtin_prefetch(residual + i + ahead);
      values += load(residual + i, part);
    }
    store(output + i, channel.has_relu ? relu(values).value : values, part);
  });
}

template <class Value>
ChannelSums differentiate_channel(const NormalizedChannel& channel, const Value* input,
                                  const ChannelGradients& gradients) {
  const int64_t ahead = lookahead_in(channel.shape);
  const auto given_at = [=, given = gradients.given.as<Value>(), output = gradients.output.as<Value>()](int64_t i,
                                                                                                        auto part) {
    __builtin_prefetch(input + i + ahead);
    __builtin_prefetch(given + i + ahead);
    __builtin_prefetch((channel.has_relu ? output : input) + i + ahead);
    const Floats values = load(given + i, part);
    return channel.has_relu ? through(values, relu(load(output + i, part)).slope) : values;
  };
  const auto centred_at = [=](int64_t i, auto part) { return load(input + i, part) - channel.mean; };
  Doubles sums{};
  Doubles products{};
  for_each_vector_of(channel.shape, [&, of_residual = gradients.of_residual.as<Value>()](int64_t i, auto part) {
    const Floats given = given_at(i, part);
    const Floats product = given * centred_at(i, part);
    sums += lower_half(given) + upper_half(given);
    products += lower_half(product) + upper_half(product);
    if (of_residual != nullptr) {
      __builtin_prefetch(of_residual + i + ahead, 1);
      store(of_residual + i, given, part);
    }
  });
  const ChannelSums result{.of_weight = static_cast<float>(sum_of(products) * channel.inverse_deviation),
                           .of_bias = static_cast<float>(sum_of(sums))};
  const auto count = static_cast<float>(channel.shape.images * channel.shape.pixels);
  const float shift = result.of_bias / count;
  const float slope = result.of_weight * channel.inverse_deviation / count;
  const float scale = channel.inverse_deviation * channel.weight;
  if (Value* of_input = gradients.of_input.as<Value>()) {
    for_each_vector_of(channel.shape, [=](int64_t i, auto part) {
      const Floats given = given_at(i, part);
      __builtin_prefetch(of_input + i + ahead, 1);
      const Floats own = gradients.uses_batch_statistics ? given - shift - (centred_at(i, part) * slope) : given;
      store(of_input + i, own * scale, part);
    });
  }
  return result;
}

inline ChannelMoments channel_moments(const Channel& channel, Values input) {
  return with_pointer(input, [&](const auto* values) { return moments_of(channel, values); });
}

inline void batch_norm(const NormalizedChannel& channel, OutputValues output) {
  with_pointer(output, [&](auto* values) { normalize_channel(channel, values); });
}

inline ChannelSums batch_norm_backward(const NormalizedChannel& channel, const ChannelGradients& gradients) {
  return with_pointer(channel.input,
                      [&](const auto* input) { return differentiate_channel(channel, input, gradients); });
}

}  // namespace stoker::simd::STOKER_INSTRUCTION_SET
