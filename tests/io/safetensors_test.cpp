#include "support/models.h"

namespace stoker::test {
namespace {

std::string file_of(const std::string& header, size_t data_bytes) {
  const uint64_t length = header.size();
  return std::string(reinterpret_cast<const char*>(&length), sizeof length) + header + std::string(data_bytes, '\2');
}

TEST(Safetensors, KeepsEveryDtypeBitForBit) {
  TensorDict tensors;
  for (const at::ScalarType dtype :
       {at::kBool, at::kByte, at::kChar, at::kShort, at::kUInt16, at::kInt, at::kUInt32, at::kLong, at::kUInt64,
        at::kFloat8_e4m3fn, at::kFloat8_e5m2, at::kHalf, at::kBFloat16, at::kFloat, at::kDouble, at::kComplexFloat}) {
    tensors.set(c10::toString(dtype), (at::rand({3, 5}) * 100).to(dtype));
  }
  const TempFolder folder;
  save_safetensors(tensors, folder / "all", {{"note", "naïve \"text\"\n"}});
  const SafetensorsFile read = load_safetensors(folder / "all");
  ASSERT_EQ(read.tensors.size(), tensors.size());
  for (const auto& [name, tensor] : tensors) {
    EXPECT_EQ(read.tensors[name].scalar_type(), tensor.scalar_type());
    EXPECT_TRUE(read.tensors[name].view(at::kByte).equal(tensor.view(at::kByte))) << name;
  }
  EXPECT_EQ(read.metadata.at("note"), "naïve \"text\"\n");
}

TEST(Safetensors, WritesTheValuesOfAnyLayout) {
  const at::Tensor base = at::randn({4, 6});
  TensorDict tensors{{"transposed", base.t()},
                     {"column", base.select(1, 2)},
                     {"expanded", base[0].expand({3, 6})},
                     {"conjugate", at::randn({3}, at::kComplexFloat).conj()},
                     {"scalar", at::scalar_tensor(2)},
                     {"empty", at::zeros({0, 3})},
                     {"sparse", base.to_sparse()}};
  const TempFolder folder;
  save_safetensors(tensors, folder / "new/folder/file");
  tensors.set("sparse", base);
  EXPECT_TRUE(are_close(load_safetensors(folder / "new/folder/file").tensors, tensors));
  save_safetensors({}, folder / "none");
  EXPECT_TRUE(load_safetensors(folder / "none").tensors.empty());
}

TEST(Safetensors, LaysOutTheBytesAsTheFormatSays) {
  const TempFolder folder;
  save_safetensors({{"a", at::full({1}, 2, at::kByte)}, {"b", at::full({1}, 0x0202, at::kShort)}}, folder / "file");
  const std::string header = R"({"a":{"data_offsets":[2,3],"dtype":"U8","shape":[1]},)"
                             R"("b":{"data_offsets":[0,2],"dtype":"I16","shape":[1]}}      )";
  EXPECT_EQ(read_bytes(folder / "file"), file_of(header, 3));
}

TEST(Safetensors, AMalformedFileIsNamedWithItsFault) {
  const auto entry = [](const std::string& fields) { return R"({"a":{)" + fields + "}}"; };
  const std::string two_floats = R"("dtype":"F32","shape":[2],"data_offsets":[0,8])";
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"", "only 0 bytes"},
      {std::string(16, '\xFF'), "claims a header"},
      {std::string("PK\x03\x04") + std::string(30, 'x'), "torch.save"},
      {"version https://git-lfs.github.com/spec/v1", "Git LFS"},
      {file_of("{", 0), "invalid JSON"},
      {file_of(std::string("{}\0x", 4), 0), "zero byte"},
      {file_of("[]", 0), "not a JSON object"},
      {file_of(std::string(100'000, '['), 0), "nested"},
      {file_of(R"({"a":1})", 0), "no 'dtype'"},
      {file_of(R"({"__metadata__":{"a":1}})", 0), "object of strings"},
      {file_of(entry(two_floats), 4), "cut short"},
      {file_of(entry(two_floats), 9), "9 bytes of data"},
      {file_of(R"({"a":{)" + two_floats + R"(},"a":{)" + two_floats + "}}", 8), "twice"},
      {file_of(R"({"a":{)" + two_floats + R"(},"b":{)" + two_floats + "}}", 8), "starts at byte 0"},
      {file_of(entry(R"("dtype":"F33","shape":[2],"data_offsets":[0,8])"), 8), "F33"},
      {file_of(entry(R"("dtype":"F32","shape":[-2],"data_offsets":[0,8])"), 8), "'shape'"},
      {file_of(entry(R"("dtype":"F32","shape":[2],"data_offsets":[8,0])"), 8), "'data_offsets'"},
      {file_of(entry(R"("dtype":"F32","shape":[1000000000000],"data_offsets":[0,8])"), 8), "needs 4000000000000"},
      {file_of(entry(R"("dtype":"U8","shape":[1000000000000],"data_offsets":[0,1000000000000])"), 8), "cut short"},
      {file_of(entry(R"("dtype":"U8","shape":[4294967296,4294967296],"data_offsets":[0,0])"), 0), "too large"},
      {file_of(entry(R"("dtype":"U8","shape":[0,4294967296,4294967296],"data_offsets":[0,0])"), 0), "too large"},
  };
  const TempFolder folder;
  for (const auto& [bytes, fault] : cases) {
    const std::string path = folder.write("bad.safetensors", bytes);
    EXPECT_TRUE(fails<IoError>([&] { load_safetensors(path); }, {path, fault}));
  }
  EXPECT_TRUE(fails<IoError>([&] { load_safetensors(folder / "absent"); }, {"absent", "No such file"}));
  EXPECT_TRUE(fails<IoError>([&] { load_safetensors(folder.path()); }, {"Is a directory"}));
}

TEST(Safetensors, AnyNonZeroByteIsTrue) {
  const TempFolder folder;
  const std::string path = folder.write("f", file_of(R"({"a":{"dtype":"BOOL","shape":[2],"data_offsets":[0,2]}})", 2));
  EXPECT_THAT(to_vector(load_safetensors(path).tensors["a"].view(at::kByte)), ElementsAre(1, 1));
}

TEST(Safetensors, AFailedSaveLeavesTheOldFileAndNoOther) {
  const TempFolder folder;
  const std::string path = folder.write("file", "old");
  EXPECT_TRUE(
      fails<IoError>([&] { save_safetensors({{"z", at::zeros({1}, at::kComplexDouble)}}, path); }, {path, "'z'"}));
  EXPECT_ANY_THROW(save_safetensors({{"a", at::ones({1})}, {"no data", at::empty({1}, at::kMeta)}}, path));
  EXPECT_EQ(read_bytes(path), "old");
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder.path()), {}), 1);
}

}  // namespace
}  // namespace stoker::test
