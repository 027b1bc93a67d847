#include "fuzz/readers.h"
#include "io/arrays/npy_header.h"
#include "support/tensor_memory.h"
#include "support/testing.h"

namespace stoker::test {
namespace {

std::string numpy_file(const std::string& name) {
  return source_path("tests/fixtures/exported/" + name);
}

TEST(Arrays, NpzFilesLoadInEveryDtypeAndOrder) {
  const at::Tensor counted = at::arange(6).view({2, 3});
  for (const char* name : {"arrays.npz", "compressed.npz"}) {
    const LogCapture log;
    const TensorDict arrays = load_arrays(numpy_file(name), {.logger = Logger(log.logger())});
    for (const auto& [key, dtype] : {std::pair("?", at::kBool),
                                     {"i1", at::kChar},
                                     {"u2", at::kUInt16},
                                     {">i4", at::kInt},
                                     {"u8", at::kUInt64},
                                     {"f2", at::kHalf},
                                     {">f8", at::kDouble},
                                     {">c8", at::kComplexFloat},
                                     {"fortran", at::kLong}}) {
      EXPECT_EQ(arrays[key].scalar_type(), dtype) << key;
      EXPECT_TRUE(arrays[key].equal(counted.to(dtype))) << key;
    }
    EXPECT_EQ(describe(arrays["empty"]), "float64[0, 3]");
    EXPECT_TRUE(are_close(arrays["scalar"], at::scalar_tensor(5)));
    EXPECT_TRUE(mentions(log.text(), {"'texts'", "<U3", "'objects'", "'records'", "left out"}));
  }
}

TEST(Arrays, NpyFilesAreNamedAfterThemselvesAloneOrInAFolder) {
  const TempFolder folder;
  const at::Tensor values = at::arange(6.0).view({2, 3}).t();
  save_npy(values, folder / "x.npy");
  save_npy(values[0].to(at::kBFloat16), folder / "y.NPY");
  folder.write("._x.npy", "from macOS");
  folder.write("notes.txt", "not an array");
  EXPECT_TRUE(are_close(load_arrays(folder / "x.npy"), {{"x", values}}));
  EXPECT_TRUE(are_close(load_arrays(folder.path()), {{"x", values}, {"y", values[0]}}));
  EXPECT_EQ((read_bytes(folder / "x.npy").size() - values.nbytes()) % 64, 0);
}

TEST(Arrays, LargeOnesAreMapped) {
  const TempFolder folder;
  const at::Tensor values = at::arange(1 << 22).to(at::kFloat).view({-1, 16});
  save_npy(values, folder / "x.npy");
  save_safetensors({{"x", values}, {"small", at::ones({2}, at::kDouble)}}, folder / "both.safetensors");
  for (const char* name : {"x.npy", "both.safetensors"}) {
    const TensorMemory memory;
    const at::Tensor mapped = load_arrays(folder / name)["x"];
    EXPECT_LT(memory.held(), 1000);
    EXPECT_TRUE(mapped.equal(values));
    mapped[0].fill_(-1);
    EXPECT_TRUE(load_arrays(folder / name)["x"].equal(values)) << "the file has not changed";
  }
}

TEST(Arrays, AFileFarLargerThanMemoryOpensAtOnce) {
  if (kIsWindows) {
    GTEST_SKIP() << "Windows would fill the file, and counts a mapping against the page file";
  }
  const TempFolder folder;
  const int64_t rows = static_cast<int64_t>(host_memory_bytes() / 1000) * 2;
  const std::string header = NpyHeader::text_for(at::kFloat, {rows, 250});
  std::filesystem::resize_file(folder.write("x.npy", header), header.size() + (static_cast<uint64_t>(rows) * 1000));
  const std::vector<int64_t> indices = {0, rows - 1};
  const Samples fetched = tensor_dataset(load_arrays(folder / "x.npy"))->fetch({.indices = indices});
  EXPECT_TRUE(are_close(std::get<Batch>(fetched)["x"], at::zeros({2, 250})));
}

TEST(Arrays, ABadFileIsNamedWithItsFault) {
  const TempFolder folder;
  const auto refuses = [&](const std::string& bytes, std::initializer_list<std::string_view> parts) {
    return fails<IoError>([&] { return load_arrays(folder.write("data", bytes)); }, parts);
  };
  EXPECT_TRUE(refuses("1,2,3\n4,5,6\n", {"data", "no .npy, .npz or .safetensors"}));
  EXPECT_TRUE(refuses(NpyHeader::text_for(at::kFloat, {3, 4}) + "short", {"cut short", "(3, 4) needs 48 bytes"}));
  EXPECT_TRUE(refuses(NpyHeader::text_for(at::kFloat, {INT64_MAX, 0, 8}), {"header is damaged"}));
  EXPECT_TRUE(refuses(read_bytes(numpy_file("fixed.pt2")), {"no arrays of numbers"}));
  std::string flipped = read_bytes(numpy_file("arrays.npz"));
  flipped[flipped.find('\n') + 1] = 1;
  EXPECT_TRUE(refuses(flipped, {"the array '?'", "checksum"}));
}

TEST(Arrays, SurviveAnyDamage) {
  Rng rng(0);
  int refused = 0;
  for (const std::string& whole :
       {read_bytes(numpy_file("compressed.npz")), NpyHeader::text_for(at::kShort, {2, 2}) + "12345678"}) {
    ASSERT_EQ(read_as_every_format(whole), 1);
    for (int round = 0; round < 300; ++round) {
      std::string bytes = whole;
      bytes[static_cast<size_t>(rng.below(std::ssize(bytes)))] = static_cast<char>(rng.below(256));
      refused += read_as_every_format(bytes) == 0 ? 1 : 0;
    }
  }
  EXPECT_GT(refused, 150);
}

}  // namespace
}  // namespace stoker::test
