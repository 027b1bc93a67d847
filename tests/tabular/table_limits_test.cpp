#include <cstring>

#include <arrow/util/compression.h>
#include <fmt/format.h>

#include "io/size_limits.h"
#include "tabular/table_files.h"

namespace stoker::test {
namespace {

using TableLimits = TableFiles;

std::string copies_of(std::string_view text, int count) {
  std::string all;
  for (int i = 0; i < count; ++i) {
    all += text;
  }
  return all;
}

std::string record_with_keys(int count) {
  std::string record = "{";
  for (int key = 0; key < count; ++key) {
    record += fmt::format("\"{}\":1,", key);
  }
  record.back() = '}';
  return record;
}

TEST_F(TableLimits, RefuseAFileThatCannotBeHeld) {
  const TempFolder folder;
  const std::string path = folder.write("large.csv", "a,b\n");
  std::filesystem::resize_file(path, max_data_bytes() + 1);
  EXPECT_TRUE(fails<IoError>([&] { tabular::read_table(path); }, {path, "larger than the limit"}));
}

TEST_F(TableLimits, StopUnpackingASmallFileThatGrowsWithoutEnd) {
  const auto codec = arrow::util::Codec::Create(arrow::Compression::ZSTD).ValueOrDie();
  const std::vector<uint8_t> plain(10'000'000, 'a');
  std::vector<uint8_t> packed(100'000);
  const int64_t bytes =
      codec->Compress(std::ssize(plain), plain.data(), std::ssize(packed), packed.data()).ValueOrDie();
  const std::string frame(packed.begin(), packed.begin() + bytes);
  EXPECT_TRUE(is_refused(copies_of(frame, 20), {"unpacks to more than the limit of 100000000 bytes"}));
}

TEST_F(TableLimits, RefuseTooManyColumns) {
  EXPECT_TRUE(is_refused("a,b\n" + copies_of("1,", 1'000'000), {"line 2", "limit of 1000000 columns"}));
}

TEST_F(TableLimits, RefuseJsonRecordsThatWouldBeMostlyEmptyCells) {
  EXPECT_EQ(read(record_with_keys(100) + copies_of("{}", 100)).num_rows(), 101);
  EXPECT_TRUE(is_refused(record_with_keys(10'000) + copies_of("{}", 10'000),
                         {"10000 different keys in 10001 records", "limit of 100000000 cells"}));
}

TEST_F(TableLimits, RefuseDeepJson) {
  const auto nested = [](int depth) { return R"({"a":1,"b":)" + copies_of("[", depth) + copies_of("]", depth) + "}"; };
  EXPECT_THAT(read(nested(63)).texts("a"), ElementsAre("1"));
  EXPECT_TRUE(is_refused(nested(64), {"line 1", "nested more than 64 levels"}));
}

TEST_F(TableLimits, RefuseParquetWithMoreRowsThanTheMemoryHolds) {
  // The file ends with its footer, the footer's length, and four letters. In Thrift, its 3 rows become 2^48.
  std::string bytes = stored("types.parquet");
  uint32_t footer = 0;
  std::memcpy(&footer, &bytes[bytes.size() - 8], sizeof footer);
  const size_t rows = bytes.find("\x16\x06\x19", bytes.size() - 8 - footer);
  ASSERT_NE(rows, std::string::npos);
  bytes.replace(rows + 1, 1, "\x80\x80\x80\x80\x80\x80\x80\x01");
  footer += 7;
  std::memcpy(&bytes[bytes.size() - 8], &footer, sizeof footer);
  EXPECT_TRUE(is_refused(bytes, {"281474976710656 rows", "this machine's memory", "parquet_files"}));
}

}  // namespace
}  // namespace stoker::test
