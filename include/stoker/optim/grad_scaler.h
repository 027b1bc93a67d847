#pragma once

#include <cstdint>
#include <map>
#include <vector>

#include <stoker/optim/optimizer.h>

namespace torch::optim {
class Optimizer;
}  // namespace torch::optim

namespace stoker {

struct GradScalerOptions {
  double init_scale = 65536.0;
  double growth_factor = 2.0;
  double backoff_factor = 0.5;
  /// Steps in a row without an overflow, after which the scale grows.
  int64_t growth_interval = 2000;
};

/// Python's `torch.amp.GradScaler`. It multiplies the loss, so that small float16 gradients do not vanish, and lowers
/// the scale where they overflow: `scaler.scale(loss).backward(); scaler.step(optimizer); scaler.update();`
class GradScaler : public Stateful {
 public:
  explicit GradScaler(const GradScalerOptions& options = {});

  at::Tensor scale(const at::Tensor& loss) const;

  /// Divides the gradients by the scale, for a caller that clips or reads them before `step`. Returns whether they are
  /// finite. It may be called once for each optimizer between updates.
  bool unscale(Optimizer& optimizer);
  bool unscale(torch::optim::Optimizer& optimizer);

  /// Unscales if need be, and steps unless a gradient is NaN or infinite. Returns whether it did.
  bool step(Optimizer& optimizer, const StepOptions& options = {});
  bool step(torch::optim::Optimizer& optimizer);

  /// For a loop that unscales by itself: makes the next `update` lower the scale.
  void report_overflow() { overflowed_ = true; }
  /// Call it once after each step, when every optimizer has had its turn.
  void update();

  double get_scale() const { return scale_; }
  /// The steps since the scale last changed.
  int64_t growth_tracker() const { return growth_tracker_; }

  void save_state(SavedState& state) const override;
  void load_state(const SavedState& state) override;

 private:
  struct Turn {
    bool is_finite = true;
    bool has_stepped = false;
  };

  bool unscale(const void* optimizer, const std::vector<at::Tensor>& parameters);
  bool may_step(const void* optimizer, const std::vector<at::Tensor>& parameters);

  GradScalerOptions options_;
  float scale_;
  int64_t growth_tracker_ = 0;
  bool overflowed_ = false;
  std::map<const void*, Turn> turns_;  // Of the optimizers that were unscaled since the last update.
};

}  // namespace stoker
