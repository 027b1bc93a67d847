#include <cstdlib>

#include "runtime/backends/cuda.h"
#include "runtime/platform/network.h"
#include "support/models.h"
#include "support/ranks.h"

namespace stoker::test {
namespace {

TEST(Backend, IsLogged) {
  if (!is_rank_of(2)) {
    return;
  }
  const LogCapture log;
  TrainerConfig config = saving_config("", {{"log_level", "info"}, {"device", "cpu"}});
  config.logger = log.logger();
  Trainer(config).train();
  const bool is_main = std::string_view(std::getenv("RANK")) == "0";
  EXPECT_EQ(log.count("2 ranks on cpu all-reduce their gradients with Gloo"), is_main ? 1 : 0);
}

TEST(Backend, WithoutTheToolkitAGpuIsKnownByItsHostAndItsNumberThere) {
  if (at::detail::getCUDAHooks().hasCUDART()) {
    GTEST_SKIP() << "this build may ask CUDA for a GPU's identity";
  }
  if (is_rank_of(1, {.variables = {"CUDA_VISIBLE_DEVICES=5,2"}})) {
    ASSERT_THAT(platform::host_name(), Not(IsEmpty()));
    EXPECT_EQ(cuda_device_identity(at::Device("cuda:0")), platform::host_name() + "/5");
    EXPECT_EQ(cuda_device_identity(at::Device("cuda:1")), platform::host_name() + "/2");
  }
}

}  // namespace
}  // namespace stoker::test
