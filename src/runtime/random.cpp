#include <ATen/CPUGeneratorImpl.h>
#include <ATen/Context.h>

#include <stoker/runtime/random.h>

namespace stoker {

void set_seed(uint64_t seed) {
  at::manual_seed(seed);
}

at::Generator make_generator(Rng& rng) {
  return at::detail::createCPUGenerator(rng());
}

}  // namespace stoker
