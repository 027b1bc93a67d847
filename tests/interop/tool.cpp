// The C++ side of test_interop.py.

#include <iostream>

#include <torch/torch.h>

#include <stoker/stoker.h>

#include "io/torch_files/torch_file.h"

namespace {

/// Writes a file's tensors again, and prints what Stoker takes each to be, so that two errors cannot cancel.
void copy_tensors(const std::string& from, const std::string& to) {
  const stoker::SafetensorsFile file = stoker::load_safetensors(from);
  stoker::JsonObject seen;
  for (const auto& [name, tensor] : file.tensors) {
    const at::Tensor values = at::real(tensor.to(at::kComplexDouble)).contiguous();
    seen.set(name, std::vector(values.const_data_ptr<double>(), values.const_data_ptr<double>() + values.numel()));
  }
  stoker::save_safetensors(file.tensors, to, file.metadata);
  std::cout << seen.dump();
}

/// Reads a file of PyTorch's, and writes it again in both formats.
void copy_torch_file(const std::string& from, const std::string& to) {
  const stoker::TensorDict tensors = stoker::load_torch_file(from);
  stoker::save_safetensors(tensors, to + ".safetensors");
  stoker::save_torch_file(tensors, to + ".pt");
}

void write_events(const std::string& folder) {
  stoker::TensorBoardWriter writer(folder);
  writer.add_scalar("far/step", 0.25, int64_t{1} << 40U);
  writer.add_text("note", "naïve\n<b>*not bold*</b>\xFF", 3);
  writer.add_histogram("spread", at::cat({at::arange(60.0), at::full({1}, NAN)}), 4);
  writer.add_histogram("constant", at::ones({5}), 4);
  writer.add_image("ramp", at::arange(3 * 200 * 150).remainder(251).view({3, 200, 150}).to(at::kByte), 5);
}

}  // namespace

int main(int argc, char** argv) try {
  const std::vector<std::string> words(argv, argv + argc);
  if (words.at(1) == "copy-torch") {
    copy_torch_file(words.at(2), words.at(3));
    return 0;
  }
  words.at(1) == "copy" ? copy_tensors(words.at(2), words.at(3)) : write_events(words.at(2));
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 2;
}
