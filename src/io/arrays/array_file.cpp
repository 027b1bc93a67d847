#include "io/arrays/array_file.h"

#include <ATen/ops/empty.h>
#include <ATen/ops/from_blob.h>

namespace stoker {

at::Tensor ArrayFile::array_at(uint64_t position, at::ScalarType dtype, at::IntArrayRef shape) {
  if (static_cast<uint64_t>(c10::multiply_integers(shape)) * c10::elementSize(dtype) >= kFewestMappedBytes) {
    mapping_ = mapping_ ? mapping_ : file_.map();
    return at::from_blob(
        static_cast<char*>(mapping_.get()) + position, shape, [kept = mapping_](void* /*data*/) {}, dtype);
  }
  // A bool that is neither 0 nor 1 is undefined behaviour, so those are read as bytes and converted.
  const at::Tensor tensor = at::empty(shape, dtype == at::kBool ? at::kByte : dtype);
  file_.seek(position);
  file_.read(tensor.mutable_data_ptr(), tensor.nbytes());
  return tensor.to(dtype);
}

}  // namespace stoker
