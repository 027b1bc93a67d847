#include "train/search/tpe.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

namespace stoker {
namespace {

constexpr size_t kStartupTrials = 10;
constexpr double kGoodShare = 0.15;
constexpr size_t kMostGoodTrials = 25;
constexpr size_t kCandidates = 24;
/// The uniform density counts as this many trials.
constexpr double kPriorWeight = 0.5;

/// Estimates a density from some trials: a mixture of the uniform one and of a kernel around each trial.
class ParzenEstimator {
 public:
  /// `widths` has the kernels' standard deviation in each dimension.
  ParzenEstimator(const Dimensions& dimensions, std::span<const SearchPoint> points, std::vector<double> weights,
                  std::vector<double> widths)
      : dimensions_(&dimensions),
        points_(points),
        weights_(std::move(weights)),
        widths_(std::move(widths)),
        total_weight_(std::accumulate(weights_.begin(), weights_.end(), kPriorWeight)) {}

  SearchPoint sample(Rng& rng) const {
    size_t chosen = 0;
    for (double left = rng.uniform() * total_weight_; chosen < points_.size() && left >= weights_[chosen]; ++chosen) {
      left -= weights_[chosen];
    }
    SearchPoint point;
    for (size_t d = 0; d < widths_.size(); ++d) {
      const Dimension& dimension = (*dimensions_)[d];
      const double position = chosen < points_.size() ? sample_near(points_[chosen][d], d, rng) : rng.uniform();
      point.push_back(dimension.position_of(dimension.value_at(position)));
    }
    return point;
  }

  double density(const SearchPoint& point) const {
    double sum = kPriorWeight;
    for (size_t i = 0; i < points_.size(); ++i) {
      double product = weights_[i];
      for (size_t d = 0; d < point.size(); ++d) {
        product *= kernel(point[d], points_[i][d], d);
      }
      sum += product;
    }
    return sum / total_weight_;
  }

 private:
  /// A categorical kernel draws afresh with this probability, and otherwise keeps its trial's choice.
  double mutation() const { return std::max(1.5 / (static_cast<double>(points_.size()) + 2), 0.1); }

  double sample_near(double centre, size_t d, Rng& rng) const {
    if ((*dimensions_)[d].is_categorical()) {
      return rng.uniform() < mutation() ? rng.uniform() : centre;
    }
    while (true) {
      if (const double position = centre + (widths_[d] * rng.normal()); position >= 0 && position <= 1) {
        return position;
      }
    }
  }

  double kernel(double position, double centre, size_t d) const {
    if (const Dimension& dimension = (*dimensions_)[d]; dimension.is_categorical()) {
      return mutation() +
             (position == centre ? (1 - mutation()) * static_cast<double>(dimension.size().value_or(1)) : 0);
    }
    // The normal distribution is cut off at the ends of the interval.
    const double scale = widths_[d] * std::numbers::sqrt2;
    const double mass = (std::erf(centre / scale) + std::erf((1 - centre) / scale)) / 2;
    return std::exp(-std::pow((position - centre) / scale, 2)) * std::numbers::inv_sqrtpi / (scale * mass);
  }

  const Dimensions* dimensions_;
  std::span<const SearchPoint> points_;
  std::vector<double> weights_;
  std::vector<double> widths_;
  double total_weight_;
};

/// The kernels are narrow in a dimension where the good trials agree, and narrower as the search goes on.
std::vector<double> kernel_widths(const Dimensions& dimensions, std::span<const SearchPoint> good, size_t trials) {
  std::vector<double> widths;
  const auto count = static_cast<double>(good.size());
  for (size_t d = 0; d < dimensions.size(); ++d) {
    double sum = 0;
    double squares = 0;
    for (const SearchPoint& point : good) {
      sum += point[d];
      squares += point[d] * point[d];
    }
    const double deviation = std::sqrt(std::max((squares / count) - std::pow(sum / count, 2), 0.0));
    const double one_value = 0.5 / static_cast<double>(dimensions[d].size().value_or(INT64_MAX));
    widths.push_back(std::max({0.8 * deviation, 2.5 / static_cast<double>(trials + 10), one_value, 0.005}));
  }
  return widths;
}

/// Of several random points, takes the one that is farthest from all trials so far.
SearchPoint spread_out(const Dimensions& dimensions, std::span<const SearchPoint> tried, Rng& rng) {
  const ParzenEstimator uniform(dimensions, {}, {}, std::vector(dimensions.size(), 1.0));
  const ParzenEstimator crowding(dimensions, tried, std::vector(tried.size(), 1.0),
                                 std::vector(dimensions.size(), 0.25));
  std::vector<SearchPoint> candidates(3);
  std::ranges::generate(candidates, [&] { return uniform.sample(rng); });
  return std::ranges::min(candidates, {}, [&](const SearchPoint& point) { return crowding.density(point); });
}

}  // namespace

SearchPoint propose_with_tpe(const Dimensions& dimensions, std::span<const SearchPoint> ranked, size_t scored,
                             Rng& rng) {
  if (scored == 0 || ranked.size() < kStartupTrials) {
    return spread_out(dimensions, ranked, rng);
  }
  const size_t count =
      std::min(static_cast<size_t>(std::ceil(kGoodShare * static_cast<double>(scored))), kMostGoodTrials);
  std::vector<double> weights(count);  // The better a trial, the more it counts.
  for (size_t rank = 0; rank < count; ++rank) {
    weights[rank] = std::log(static_cast<double>(count + 1) / static_cast<double>(rank + 1)) * 1.5;
  }
  const std::vector<double> widths = kernel_widths(dimensions, ranked.first(count), ranked.size());
  const ParzenEstimator good(dimensions, ranked.first(count), weights, widths);
  const ParzenEstimator bad(dimensions, ranked.subspan(count), std::vector(ranked.size() - count, 1.0), widths);
  std::vector<SearchPoint> candidates(kCandidates);
  std::ranges::generate(candidates, [&] { return good.sample(rng); });
  return std::ranges::max(candidates, {}, [&](const SearchPoint& point) {
    return std::ranges::count(ranked, point) > 0 ? 0
                                                 : good.density(point) / bad.density(point);  // A repeat tells nothing.
  });
}

}  // namespace stoker
