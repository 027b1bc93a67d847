#include <algorithm>
#include <atomic>
#include <cmath>
#include <span>
#include <utility>

#include <ATen/Parallel.h>

#include "kernels/cpu/device_kernels.h"
#include "kernels/cpu/dispatch.h"
#include "kernels/cpu/gemm.h"
#include "kernels/cpu/parallel.h"

namespace stoker::fused::cpu {
namespace {

/// Runs the Newton-Schulz iteration on one matrix X at a time, and keeps its memory for the next.
///
/// A step multiplies X by a polynomial P of its Gram matrix G, which then becomes P G P. So the steps of a long matrix
/// can run on small square ones alone, and X is multiplied once, by the product of their polynomials. All of those are
/// symmetric, which saves nearly half of each product.
class Orthogonalizer {
 public:
  Orthogonalizer(const NewtonSchulz& iteration, bool has_threads) : iteration_(iteration), has_threads_(has_threads) {}

  void run(const at::Tensor& matrix) {
    const int64_t rows = matrix.size(0);
    const int64_t columns = matrix.size(1);
    const int64_t length = std::max(rows, columns);
    size_ = std::min(rows, columns);
    const std::span values(mutable_floats_of(matrix), static_cast<size_t>(matrix.numel()));
    const double norm = std::sqrt(cpu_kernels().sum_squares(values.data(), matrix.numel()));
    const auto scale = static_cast<float>(1 / std::max(norm, iteration_.epsilon));
    std::ranges::for_each(values, [scale](float& value) { value *= scale; });

    // Rounding errors in G grow twelvefold with each step, so it is computed afresh after a few.
    const int64_t steps_at_once = 2 * length > 3 * size_ ? 5 : 1;
    for (int64_t done = 0; done < iteration_.steps; done += steps_at_once) {
      copy_.assign(values.begin(), values.end());
      const simd::Matrix x{copy_.data(), columns};
      const simd::Matrix wide = rows > columns ? x.transposed() : x;
      symmetric_product(wide, wide.transposed(), length, gram_);
      multiply_polynomials(std::min(steps_at_once, iteration_.steps - done));
      multiply({.rows = rows,
                .columns = columns,
                .depth = size_,
                .left = rows > columns ? x : square(product_),
                .right = rows > columns ? square(product_) : x,
                .result = {values.data(), columns}});
    }
  }

 private:
  using Square = std::vector<float>;

  simd::Matrix square(const Square& values) const { return {values.data(), size_}; }

  void multiply(const simd::GemmProblem& problem) const {
    has_threads_ ? gemm(problem) : cpu_kernels().gemm(problem, thread_scratch(simd::kGemmScratch));
  }

  /// Computes the lower triangle in bands of columns, and mirrors it.
  void symmetric_product(const simd::Matrix& left, const simd::Matrix& right, int64_t depth, Square& result) const {
    constexpr int64_t kTile = 32;
    const int64_t band = kTile * std::max<int64_t>(size_ / (6 * kTile), 1);
    result.resize(static_cast<size_t>(size_ * size_));
    const simd::OutputRows out{result.data(), size_};
    for (int64_t first = 0; first < size_; first += band) {
      multiply({.rows = size_ - first,
                .columns = std::min(band, size_ - first),
                .depth = depth,
                .left = left.from(first, 0),
                .right = right.from(0, first),
                .result = {out[first] + first, size_}});
    }
    for (int64_t first = 0; first < size_; first += kTile) {
      for (int64_t row = 0; row < std::min(first + kTile, size_); ++row) {
        for (int64_t column = std::max(first, row + 1); column < std::min(first + kTile, size_); ++column) {
          out[row][column] = out[column][row];
        }
      }
    }
  }

  void symmetric_product(const Square& left, const Square& right, Square& result) const {
    symmetric_product(square(left), square(right), size_, result);
  }

  /// Leaves in `product_` what that many steps multiply X by.
  void multiply_polynomials(int64_t steps) {
    const auto [a, b, c] = iteration_.coefficients;
    for (int64_t step = 0; step < steps; ++step) {
      symmetric_product(gram_, gram_, polynomial_);
      std::ranges::transform(gram_, polynomial_, polynomial_.begin(),
                             [b = static_cast<float>(b), c = static_cast<float>(c)](float first, float second) {
                               return (b * first) + (c * second);
                             });
      for (size_t i = 0; i < polynomial_.size(); i += static_cast<size_t>(size_) + 1) {
        polynomial_[i] += static_cast<float>(a);
      }
      if (step == 0) {
        product_ = polynomial_;
      } else {
        symmetric_product(polynomial_, product_, spare_);
        std::swap(product_, spare_);
      }
      if (step + 1 < steps) {
        symmetric_product(polynomial_, gram_, spare_);
        symmetric_product(spare_, polynomial_, gram_);
      }
    }
  }

  NewtonSchulz iteration_;
  bool has_threads_;
  int64_t size_ = 0;
  std::vector<float> copy_;
  Square gram_;
  Square polynomial_;
  Square product_;
  Square spare_;
};

/// With enough matrices each thread takes whole ones, and otherwise they share each product. The bits are the same.
void orthogonalize_all(const Tensors& matrices, const NewtonSchulz& iteration) {
  Tensors by_size = matrices;
  std::ranges::sort(by_size, std::greater(), &at::Tensor::numel);
  const int64_t threads = at::get_num_threads();
  const int64_t parts = std::ssize(matrices) >= 2 * threads ? threads : 1;
  std::atomic<size_t> next = 0;
  run_parts(parts, [&](int64_t /*part*/) {
    Orthogonalizer orthogonalizer(iteration, /*has_threads=*/parts == 1);
    for (size_t i = next++; i < by_size.size(); i = next++) {
      orthogonalizer.run(by_size[i]);
    }
  });
}

}  // namespace

OrthogonalizeKernel orthogonalize_kernel() {
  return {.accepts = fit_cpu_kernels, .run = orthogonalize_all};
}

}  // namespace stoker::fused::cpu
