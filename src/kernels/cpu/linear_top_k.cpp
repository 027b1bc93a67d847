#include <algorithm>
#include <limits>

#include "kernels/cpu/device_kernels.h"
#include "kernels/cpu/dispatch.h"
#include "kernels/cpu/gemm.h"
#include "kernels/cpu/parallel.h"

namespace stoker::fused::cpu {
namespace {

// The scores of one block stay in the L2 cache.
constexpr int64_t kRankedRowsAtOnce = 132;
constexpr int64_t kRankedItemsAtOnce = 384;

struct RankedItem {
  float score = -std::numeric_limits<float>::infinity();
  int64_t id = -1;

  /// The better one comes first.
  bool operator<(const RankedItem& other) const { return score != other.score ? score > other.score : id < other.id; }
};

/// Keeps one row's best items so far, in a heap with the worst of them on top.
class BestItems {
 public:
  BestItems(int64_t k, at::IntArrayRef excluded) : heap_(static_cast<size_t>(k)), excluded_(excluded.vec()) {
    std::ranges::sort(excluded_);
  }

  /// The ids must increase from call to call.
  void offer(const float* scores, Span ids) {
    const auto next_from = [&](int64_t start) {
      return cpu_kernels().find_above(scores, start, ids.size(), heap_.front().score);
    };
    for (int64_t place = next_from(0); place < ids.size(); place = next_from(place + 1)) {
      if (!std::ranges::binary_search(excluded_, ids.begin + place)) {
        std::ranges::pop_heap(heap_, std::less());
        heap_.back() = {.score = scores[place], .id = ids.begin + place};
        std::ranges::push_heap(heap_, std::less());
      }
    }
  }

  void write(float* scores, int64_t* ids) {
    std::ranges::sort(heap_, std::less());
    std::ranges::transform(heap_, scores, &RankedItem::score);
    std::ranges::transform(heap_, ids, &RankedItem::id);
  }

 private:
  std::vector<RankedItem> heap_;
  std::vector<int64_t> excluded_;
};

struct Ranking {
  GemmOperand hidden;
  GemmOperand weight;
  at::Tensor bias;
  at::Tensor excluded;
  TopK result;

  void rank(Span rows) const {
    const int64_t k = result.ids.size(1);
    std::vector<BestItems> best;
    for (int64_t row = rows.begin; row < rows.end; ++row) {
      const int64_t count = excluded.defined() ? excluded.size(1) : 0;
      best.emplace_back(k, at::IntArrayRef(count > 0 ? excluded.const_data_ptr<int64_t>() + (row * count) : nullptr,
                                           static_cast<size_t>(count)));
    }
    float* scratch = thread_scratch(simd::kGemmScratch + (kRankedRowsAtOnce * kRankedItemsAtOnce));
    const simd::OutputRows scores{scratch + simd::kGemmScratch, kRankedItemsAtOnce};
    for (int64_t first = 0; first < weight.rows(); first += kRankedItemsAtOnce) {
      const Span ids{first, std::min(first + kRankedItemsAtOnce, weight.rows())};
      cpu_kernels().gemm({.rows = rows.size(),
                          .columns = ids.size(),
                          .depth = hidden.columns(),
                          .left = hidden.matrix().from(rows.begin, 0),
                          .right = weight.matrix().from(first, 0).transposed(),
                          .result = scores,
                          .bias = bias.defined() ? floats_of(bias) + first : nullptr},
                         scratch);
      for (int64_t row = 0; BestItems& own : best) {
        own.offer(scores[row++], ids);
      }
    }
    for (int64_t row = rows.begin; BestItems& own : best) {
      own.write(mutable_floats_of(result.scores) + (row * k), result.ids.mutable_data_ptr<int64_t>() + (row * k));
      ++row;
    }
  }
};

TopK linear_top_k_forward(const at::Tensor& hidden, const at::Tensor& weight, int64_t k, const TopKOptions& options) {
  const at::Tensor& excluded = options.excluded;
  const int64_t rows = hidden.size(0);
  const Ranking ranking{.hidden = GemmOperand(widened(hidden)),
                        .weight = GemmOperand(weight),
                        .bias = contiguous(options.bias),
                        .excluded = excluded.defined() ? excluded.to(at::kCPU, at::kLong).contiguous() : excluded,
                        .result = {.scores = empty_floats({rows, k}), .ids = hidden.new_empty({rows, k}, at::kLong)}};
  const int64_t parts = std::min(rows, threads_for(rows * weight.size(0)));
  const int64_t blocks = parts * ((rows + (parts * kRankedRowsAtOnce) - 1) / (parts * kRankedRowsAtOnce));
  for_each_row(blocks, parts, [&](int64_t block, int64_t /*part*/) {
    if (const Span own = share_of(rows, block, blocks); own.size() > 0) {
      ranking.rank(own);
    }
  });
  return ranking.result;
}

}  // namespace

LinearTopKKernel linear_top_k_kernel() {
  return {.accepts = fit_cpu_layer, .forward = linear_top_k_forward};
}

}  // namespace stoker::fused::cpu
