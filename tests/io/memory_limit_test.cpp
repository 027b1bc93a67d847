#include <fmt/format.h>

#include "io/files/size_limits.h"
#include "runtime/platform/cgroup.h"
#include "runtime/scopes.h"
#include "support/testing.h"

#ifdef __linux__
#include <sys/resource.h>
#endif

namespace stoker::test {
namespace {

/// A folder that stands for a process's in /proc, with the control groups mounted at its "groups".
class ContainerMemory : public ::testing::Test {
 protected:
  std::optional<uint64_t> limit(std::string_view membership, std::string_view root,
                                std::string_view file_system) const {
    folder_.write("cgroup", membership);
    folder_.write("mountinfo", fmt::format("21 1 0:20 / /proc rw - proc proc rw\n30 25 0:26 {} {} rw shared:4 - {}\n",
                                           root, folder_ / "groups", file_system));
    return cgroup_memory_limit(folder_.path());
  }
  void set(const std::string& file, std::string_view value) const {
    write_text_file(folder_ / ("groups/" + file), value);
  }

 private:
  TempFolder folder_;
};

TEST_F(ContainerMemory, IsTheLowestLimitOnTheWayToTheGroupInVersionTwo) {
  set("job/step/memory.max", "max\n");
  set("other/memory.max", "5\n");
  EXPECT_EQ(limit("0::/job/step\n", "/", "cgroup2 cgroup2 rw"), std::nullopt);
  set("job/memory.max", "2000\n");
  EXPECT_EQ(limit("0::/job/step\n", "/", "cgroup2 cgroup2 rw"), 2000);
  set("memory.max", "1000\n");
  EXPECT_EQ(limit("0::/job/step\n", "/", "cgroup2 cgroup2 rw"), 1000);
  EXPECT_EQ(limit("0::/\n", "/", "cgroup2 cgroup2 rw"), 1000);
}

TEST_F(ContainerMemory, IsFoundInVersionOneWhereverTheGroupIsMounted) {
  constexpr std::string_view kGroups = "5:cpu,cpuacct:/other\n4:memory:/docker/a1\n0::/\n";
  set("memory.limit_in_bytes", "9000\n");
  set("docker/a1/memory.limit_in_bytes", "3000\n");
  EXPECT_EQ(limit(kGroups, "/", "cgroup cgroup rw,memory"), 3000);
  EXPECT_EQ(limit(kGroups, "/docker/a1", "cgroup cgroup rw,memory"), 9000);
  EXPECT_EQ(limit(kGroups, "/docker/b2", "cgroup cgroup rw,memory"), std::nullopt);
  EXPECT_EQ(limit(kGroups, "/", "cgroup cgroup rw,cpu"), std::nullopt);
}

#ifdef __linux__
TEST(HostMemory, IsNoMoreThanTheLimitOfTheAddressSpace) {
  EXPECT_EQ(cgroup_memory_limit("absent"), std::nullopt);
  rlimit before{};
  ASSERT_EQ(::getrlimit(RLIMIT_AS, &before), 0);
  const rlimit lower{.rlim_cur = host_memory_bytes() - 3000, .rlim_max = before.rlim_max};
  const uint64_t limit_on_data = [&] {
    const ScopeExit restore([&] { ::setrlimit(RLIMIT_AS, &before); });
    ::setrlimit(RLIMIT_AS, &lower);
    return max_data_bytes();
  }();
  EXPECT_EQ(limit_on_data, max_data_bytes() - 1000);
}
#endif

}  // namespace
}  // namespace stoker::test
