#pragma once

#include "kernels/cpu/simd/bands.h"
#include "kernels/cpu/simd/functions.h"
#include "kernels/cpu/simd/tiles.h"
#include "kernels/cpu/simd/winograd.h"

// A convolution is one GEMM for each of Winograd's 36 points. The transformed weight is four times the size of the
// weight, so it is made a block at a time and never leaves the cache.
namespace stoker::simd::STOKER_INSTRUCTION_SET {

inline constexpr int64_t kTaps = 9;

/// Holds a matrix of `kChannelBlock` columns for each point, as consecutive strips of `strip` columns.
struct Spectrum {
  float* data;
  int64_t rows;
  int64_t strip = kChannelBlock;

  /// The extra cache line keeps the points out of each other's cache sets.
  static constexpr int64_t point_stride(int64_t rows) { return (rows * kChannelBlock) + kMostLanes; }
  static constexpr int64_t size(int64_t rows) { return winograd::kPoints * point_stride(rows); }

  float* operator[](int64_t point) const { return data + (point * point_stride(rows)); }
  winograd::Grid points_of(int64_t row, int64_t column) const {
    return {data + (column / strip * strip * rows) + (row * strip) + (column % strip), 6 * point_stride(rows),
            point_stride(rows)};
  }
};

/// Divides a thread's scratch memory.
struct ConvolutionRoom {
  ConvolutionRoom(const ConvolutionPart& part, float* scratch)
      : tiles(part.rows * part.tiles_across),
        taps(scratch),
        weights(taps + (kChannelBlock * kTaps * kLanes)),
        outputs(weights + Spectrum::size(kChannelBlock)),
        band(outputs + Spectrum::size(tiles)),
        inputs(band + band_size(part)) {}

  static int64_t band_size(const ConvolutionPart& part) {
    return ((std::min(part.rows, part.tiles_down) * kWinogradTile) + 2) * ((part.tiles_across * kWinogradTile) + 2) *
           kLanes;
  }
  Spectrum inputs_from(int64_t channel) const {
    return {inputs + (channel / kChannelBlock * Spectrum::size(tiles)), tiles};
  }

  int64_t tiles;
  float* taps;
  float* weights;
  float* outputs;
  float* band;
  float* inputs;
};

inline int64_t convolution_scratch(const Images& input, const ConvolutionPart& part) {
  const int64_t blocks = round_up(input.channels, kChannelBlock) / kChannelBlock;
  return (kChannelBlock * kTaps * kLanes) + Spectrum::size(kChannelBlock) + ConvolutionRoom::band_size(part) +
         ((blocks + 1) * Spectrum::size(part.rows * part.tiles_across));
}

/// Calls `visit(first, count)` for each block of these channels.
template <class Visit>
void for_each_block(int64_t first, int64_t count, const Visit& visit) {
  for (int64_t done = 0; done < count; done += kChannelBlock) {
    visit(first + done, std::min(kChannelBlock, count - done));
  }
}

/// The tiles of a part that lie in one image.
struct TileRun {
  int64_t image;
  int64_t first_tile;
  int64_t rows;
  int64_t across;
  Band band;

  /// Calls `visit` with each tile's number in the part, and with its pixels in the band.
  template <class Visit>
  [[gnu::always_inline]] void for_each_tile(const Visit& visit) const {
    for (int64_t row = 0; row < rows; ++row) {
      for (int64_t column = 0; column < across; ++column) {
        float* corner = band.at(band.top + (row * kWinogradTile), band.left + (column * kWinogradTile));
        visit(first_tile + (row * across) + column, winograd::Grid{corner, band.width * kLanes, kLanes});
      }
    }
  }
};

/// A tile reads `side` pixels in each direction, from `padding` before its own.
template <class Visit>
void for_each_run(const ConvolutionPart& part, int64_t side, int64_t padding, float* room, const Visit& visit) {
  const int64_t overlap = side - kWinogradTile;
  for (int64_t done = 0; done < part.rows;) {
    const int64_t row = (part.first_row + done) % part.tiles_down;
    const int64_t rows = std::min(part.rows - done, part.tiles_down - row);
    visit(TileRun{.image = (part.first_row + done) / part.tiles_down,
                  .first_tile = done * part.tiles_across,
                  .rows = rows,
                  .across = part.tiles_across,
                  .band = {.data = room,
                           .top = (row * kWinogradTile) - padding,
                           .left = -padding,
                           .rows = (rows * kWinogradTile) + overlap,
                           .width = (part.tiles_across * kWinogradTile) + overlap}});
    done += rows;
  }
}

inline void transform_inputs(const Images& input, int64_t padding, const ConvolutionPart& part,
                             const ConvolutionRoom& room) {
  for_each_run(part, 6, padding, room.band, [&](const TileRun& run) {
    run.band.clear();
    for (int64_t channel = 0; channel < input.channels; channel += kLanes) {
      read_band(input, run.image, channel, run.band);
      const Spectrum target = room.inputs_from(channel);
      run.for_each_tile([&](int64_t tile, winograd::Grid pixels) {
        winograd::transform<6, 6, winograd::from_input>(pixels, target.points_of(tile, channel % kChannelBlock));
      });
    }
  });
}

/// Names one block of a weight, by the channels that it reads and those that it writes.
struct WeightBlock {
  int64_t first_input;
  int64_t inputs;
  int64_t first_output;
  int64_t outputs;
};

/// Gives each input channel of the block nine vectors in `taps`, whose lanes are the output channels from `output`.
inline void read_taps(const Convolution& convolution, const WeightBlock& block, int64_t output, float* taps) {
  const int64_t lanes = std::min(kLanes, convolution.output.channels - output);
  const auto append = [&](Floats values) { store(std::exchange(taps, taps + kLanes), values); };
  if (!convolution.is_transposed) {
    const int64_t stride = convolution.input.channels * kTaps;
    const float* source = convolution.weight + (output * stride) + (block.first_input * kTaps);
    for_each_vector(block.inputs * kTaps, [&](int64_t i, auto part) {
      prefetch_next_planes(source + i, stride);
      read_columns<float>({source + i, stride}, lanes, part, append);
    });
    return;
  }
  for (int64_t input = block.first_input; input < block.first_input + block.inputs; ++input) {
    const float* source = convolution.weight + (((input * convolution.output.channels) + output) * kTaps);
    for (int64_t i = 0; i < kTaps * kLanes; i += kMostLanes) {
      __builtin_prefetch(source + (kTaps * kLanes) + i, 0, 2);
    }
    for_each_vector(kTaps,
                    [&](int64_t i, auto part) { read_columns<float>({source + i, kTaps}, lanes, part, append); });
  }
}

inline Spectrum transform_weights(const Convolution& convolution, const WeightBlock& block,
                                  const ConvolutionRoom& room) {
  const Spectrum target{room.weights, block.inputs, kTileColumns};
  const int64_t step = convolution.is_transposed ? -kLanes : kLanes;
  float* first_tap = room.taps + (convolution.is_transposed ? (kTaps - 1) * kLanes : 0);
  for (int64_t output = 0; output < block.outputs; output += kLanes) {
    read_taps(convolution, block, block.first_output + output, room.taps);
    for (int64_t input = 0; input < block.inputs; ++input) {
      winograd::transform<3, 6, winograd::from_weight>({first_tap + (input * kTaps * kLanes), 3 * step, step},
                                                       target.points_of(input, output));
    }
  }
  return target;
}

inline void write_outputs(const Convolution& convolution, const ConvolutionPart& part, int64_t first, int64_t count,
                          const ConvolutionRoom& room) {
  const Spectrum source{room.outputs, room.tiles};
  for_each_run(part, kWinogradTile, 0, room.band, [&](const TileRun& run) {
    for_each_vector(count, [&](int64_t channel, auto lanes) {
      const Floats bias = convolution.bias != nullptr ? load(convolution.bias + first + channel, lanes) : Floats{};
      const Floats scale = convolution.scale != nullptr ? load(convolution.scale + first + channel, lanes) : splat(1);
      run.for_each_tile([&](int64_t tile, winograd::Grid pixels) {
        winograd::transform<6, 4, winograd::to_output>(source.points_of(tile, channel), pixels);
      });
      for (int64_t i = 0; convolution.bias != nullptr && i < run.band.size(); i += kLanes) {
        const Floats values = (load(run.band.data + i) * scale) + bias;
        store(run.band.data + i, convolution.has_relu ? relu(values).value : values);
      }
      write_band(run.band, convolution.output, run.image, first + channel);
    });
  });
}

inline void convolve(const Convolution& convolution, const ConvolutionPart& part, float* scratch) {
  const ConvolutionRoom room(part, scratch);
  const Spectrum sums{room.outputs, room.tiles};
  transform_inputs(convolution.input, convolution.padding, part, room);
  for_each_block(part.first_channel, part.channels, [&](int64_t first_output, int64_t outputs) {
    for_each_block(0, convolution.input.channels, [&](int64_t first_input, int64_t inputs) {
      const Spectrum weights = transform_weights(convolution, {first_input, inputs, first_output, outputs}, room);
      for (int64_t point = 0; point < winograd::kPoints; ++point) {
        multiply_block({.rows = room.tiles,
                        .columns = round_up(outputs, kLanes),
                        .depth = inputs,
                        .left = {room.inputs_from(first_input)[point], kChannelBlock, 1},
                        .right = {weights[point], inputs},
                        .result = {sums[point], kChannelBlock},
                        .start = first_input > 0 ? Rows{sums[point], kChannelBlock} : Rows{}});
      }
    });
    write_outputs(convolution, part, first_output, outputs, room);
  });
}

inline Spectrum transform_gradients(const Images& gradient, const ConvolutionPart& part, int64_t first, int64_t count,
                                    const ConvolutionRoom& room) {
  const Spectrum target{room.outputs, room.tiles, kTileColumns};
  for_each_run(part, kWinogradTile, 0, room.band, [&](const TileRun& run) {
    run.band.clear();
    for (int64_t channel = 0; channel < count; channel += kLanes) {
      read_band(gradient, run.image, first + channel, run.band);
      run.for_each_tile([&](int64_t tile, winograd::Grid pixels) {
        winograd::transform<4, 6, winograd::from_output>(pixels, target.points_of(tile, channel));
      });
    }
  });
  return target;
}

inline void write_weights(const WeightGradient& problem, const WeightBlock& block, const ConvolutionRoom& room) {
  const Spectrum source{room.weights, block.inputs};
  const int64_t stride = problem.input.channels * kTaps;
  for (int64_t output = 0; output < block.outputs; output += kLanes) {
    for (int64_t input = 0; input < block.inputs; ++input) {
      winograd::transform<6, 3, winograd::to_weight>(source.points_of(input, output),
                                                     {room.taps + (input * kTaps * kLanes), 3 * kLanes, kLanes});
    }
    float* target = problem.of_weight + ((block.first_output + output) * stride) + (block.first_input * kTaps);
    const int64_t lanes = std::min(kLanes, block.outputs - output);
    for_each_vector(block.inputs * kTaps, [&](int64_t i, auto part) {
      prefetch_next_planes(target + i, stride);
      if (float* tap = room.taps + (i * kLanes); problem.accumulates) {
        read_columns<float>({target + i, stride}, lanes, part, [&](Floats earlier) {
          store(tap, load(tap) + earlier);
          tap += kLanes;
        });
      }
      const float* tap = room.taps + (i * kLanes);
      write_columns<float>({target + i, stride}, lanes, part, [&] { return load(std::exchange(tap, tap + kLanes)); });
    });
  }
}

inline void convolve_backward(const WeightGradient& problem, const ConvolutionPart& part, float* scratch) {
  const ConvolutionRoom room(part, scratch);
  transform_inputs(problem.input, problem.padding, part, room);
  for_each_block(part.first_channel, part.channels, [&](int64_t first_output, int64_t outputs) {
    const Spectrum gradients = transform_gradients(problem.of_output, part, first_output, outputs, room);
    for_each_block(0, problem.input.channels, [&](int64_t first_input, int64_t inputs) {
      const Spectrum products{room.weights, inputs};
      for (int64_t point = 0; point < winograd::kPoints; ++point) {
        multiply_block({.rows = inputs,
                        .columns = round_up(outputs, kLanes),
                        .depth = room.tiles,
                        .left = {room.inputs_from(first_input)[point], 1, kChannelBlock},
                        .right = {gradients[point], room.tiles},
                        .result = {products[point], kChannelBlock}});
      }
      write_weights(problem, {first_input, inputs, first_output, outputs}, room);
    });
  });
}

}  // namespace stoker::simd::STOKER_INSTRUCTION_SET
