#include "support/accelerator.h"

#include <cmath>
#include <cstdlib>

#include "support/ranks.h"

namespace stoker::test {
namespace {

/// CTest hides CUDA from all but the GPU tests, and this does the same for MPS.
class MpsHider final : public ::testing::EmptyTestEventListener {
 public:
  void OnTestStart(const ::testing::TestInfo& test) override {
    const bool is_for_gpu =
        std::string_view(test.test_suite_name()) == "Gpu" || std::string_view(test.name()).ends_with("/gpu");
    set_environment("STOKER_HIDE_MPS", is_for_gpu ? "" : "1");
  }
};

// NOLINTNEXTLINE(bugprone-throwing-static-initialization): GoogleTest's own `main` offers no later hook.
const bool hides_mps = (::testing::UnitTest::GetInstance()->listeners().Append(new MpsHider), true);

double norm_of(const at::Tensor& tensor) {
  return tensor.to(at::kDouble).norm().item<double>();
}

}  // namespace

MockDevice* in_process_with_mock(int ranks) {
  return is_rank_of(ranks) ? &install_mock_device() : nullptr;
}

bool has_gpu() {
  if (select_device().is_cpu()) {
    [] { GTEST_SKIP() << "there is no GPU here, or this LibTorch is built without one"; }();
  }
  return !::testing::Test::IsSkipped();
}

bool LikeCudaTest::is_ready() {
  if (!is_mock()) {
    return has_gpu();
  }
  mock = in_process_with_mock();
  if (mock != nullptr) {
    add_fused_kernels_to_mock_device();
    add_attention_kernels_to_mock_device();
  }
  return mock != nullptr;
}

TensorDict weights_on_host(const Trainer& trainer) {
  return send_to_device(copy_state_dict(trainer.model()), at::kCPU);
}

::testing::AssertionResult are_relatively_close(const TensorDict& actual, const TensorDict& expected,
                                                double tolerance) {
  double whole_norm = 0;
  for (const auto& [name, tensor] : expected) {
    whole_norm = std::hypot(whole_norm, norm_of(tensor));
  }
  double whole_error = 0;
  for (const auto& [name, tensor] : expected) {
    const double error = norm_of(actual[name] - tensor);
    if (std::isnan(error) || error > tolerance * ((5 * norm_of(tensor)) + (0.01 * whole_norm))) {
      return ::testing::AssertionFailure() << name << " has the norm " << norm_of(tensor) << " and the error " << error;
    }
    whole_error = std::hypot(whole_error, error);
  }
  if (whole_norm == 0 || whole_error > tolerance * whole_norm) {
    return ::testing::AssertionFailure() << "the norm is " << whole_norm << " and the error " << whole_error;
  }
  return ::testing::AssertionSuccess();
}

}  // namespace stoker::test
