#include <stoker/tabular/write_csv.h>

#include "tabular/table_files.h"

namespace stoker::test {
namespace {

using TableLabels = TableFiles;
using TableNumbers = TableFiles;

TEST_F(TableLabels, AreSortedWhateverTheOrderOfTheRows) {
  EXPECT_THAT(read("y\nnull\n007\nNA\n7\n").distinct_labels("y"), ElementsAre("007", "7", "NA", "null"));
  EXPECT_THAT(read("y\n10\n2.0\n-1\n2\n2.5\n").distinct_labels("y"), ElementsAre("-1", "2", "2.5", "10"));
  EXPECT_THAT(read("y\ncafé au lait\ncafe\u0301\u00A0au lait \n").distinct_labels("y"), ElementsAre("café au lait"));
  EXPECT_THAT(warnings(), IsEmpty());
}

TEST_F(TableLabels, FollowTheOrderOfASavedModel) {
  const auto table = read("y\n1\nb\n1\n");
  EXPECT_THAT(to_vector(table.label_ids("y", {"b", "unused", "1.0"})), ElementsAre(2, 0, 2));
  EXPECT_TRUE(fails<ArgumentError>([&] { table.label_ids("y", {"b", "1", "b"}); }, {"'b' twice"}));
}

TEST_F(TableLabels, AreReportedWhereUnseenOrEmpty) {
  const auto table = read("text,y\n\"two\nlines\",food\nb,Greet\nc, \n");
  EXPECT_TRUE(fails<DataError>([&] { table.label_ids("y", {"food", "greet"}); },
                               {"data.csv', line 4 (row 3), column 'y'", "'Greet'", "did you mean 'greet'?"}));
  EXPECT_TRUE(fails<DataError>([&] { table.distinct_labels("y"); }, {"line 5 (row 4), column 'y'", "empty"}));
}

TEST_F(TableLabels, ThatLookAlikeGetAWarning) {
  EXPECT_THAT(read("y\nfood\nFood.\n").distinct_labels("y"), ElementsAre("Food.", "food"));
  EXPECT_TRUE(mentions(warnings(), {"line 2", "'food'", "'Food.' of line 3", "two labels"}));
}

TEST_F(TableLabels, ThatStandOutAmongNumbersGetAWarning) {
  EXPECT_THAT(read("y\n0\nNaN\n1\n").distinct_labels("y"), ElementsAre("0", "1", "NaN"));
  EXPECT_TRUE(mentions(warnings(), {"line 3", "'NaN'", "most labels are numbers"}));
}

TEST_F(TableNumbers, AreTheSameInEachWayOfWritingThem) {
  for (const std::string_view bytes : {
           "a,b\n1234.5,1200\n-0.25,3\n",
           "a,b\n1.2345E+03,1200.0\n -.25 ,+3\n",
           "a,b\n\"1,234.5\",\"1,200\"\n−0.25,3\n",
           "a,b\n\"1234,5\",1200\n\"-0,25\",3\n",
           "a;b\n1234.5;1200\n-0.25;3\n",
           "a;b\n1234,5;1200\n-0,25;3\n",
           "a;b\n1.234,5;1.200\n-0,25;3\n",
           "a;b\n1\u00A0234,5;1'200\n-0,25;3\n",
           R"({"a":1234.5,"b":"1200"} {"a":"-0.25","b":3})",
       }) {
    EXPECT_TRUE(are_close(read(bytes).matrix({"a", "b"}), torch::tensor({{1234.5, 1200.0}, {-0.25, 3.0}}))) << bytes;
  }
}

TEST_F(TableNumbers, DoNotGuessAtThousands) {
  const auto first = [&](std::string_view bytes, std::optional<char> mark = {}) {
    return read(bytes, {.decimal_mark = mark}).numbers("a", {.dtype = at::kDouble})[0].item<double>();
  };
  EXPECT_EQ(first("a,b\n1.234,x\n"), 1.234);
  EXPECT_EQ(first("a;b\n1,234;x\n"), 1.234);
  EXPECT_EQ(first("a;b\n1.234;x\n", ','), 1234);
  EXPECT_TRUE(fails<DataError>([&] { first("a;b\n1.234;x\n"); }, {"line 2", "'1.234'", "decimal_mark"}));
  EXPECT_TRUE(fails<DataError>([&] { first("a,b\n\"1,234\",x\n"); }, {"line 2", "'1,234'", "decimal_mark"}));
  EXPECT_TRUE(fails<DataError>([&] { first("a;b\n1,5;x\n2.5;y\n"); }, {"line 3", "'2.5'", "mark here is ','"}));
}

TEST_F(TableNumbers, AreExactOrRefused) {
  const auto table = read("id,part,big,word,gap\n9007199254740993,1,1,1,\n-2.0,2.5,1e60,12 kg,NA\n");
  EXPECT_THAT(to_vector(table.numbers("id", {.dtype = at::kLong})), ElementsAre(9007199254740993, -2));
  EXPECT_THAT(to_vector(table.numbers("gap", {.dtype = at::kLong, .fill_missing = -1})), ElementsAre(-1, -1));
  EXPECT_TRUE(table.numbers("gap", {.fill_missing = std::nan("")}).isnan().all().item<bool>());
  EXPECT_TRUE(fails<DataError>([&] { table.numbers("id", {.dtype = at::kInt}); }, {"line 2", "int32"}));
  EXPECT_TRUE(fails<DataError>([&] { table.numbers("part", {.dtype = at::kLong}); }, {"line 3", "2.5", "whole"}));
  EXPECT_TRUE(fails<DataError>([&] { table.numbers("big"); }, {"line 3", "1e+60", "float32"}));
  EXPECT_TRUE(fails<DataError>([&] { table.numbers("word"); }, {"line 3, column 'word'", "'12 kg' is not a number"}));
  EXPECT_TRUE(fails<DataError>([&] { table.numbers("gap"); }, {"line 2", "missing", "fill_missing"}));
}

TEST(WriteCsv, KeepsTextAsTextInASpreadsheet) {
  const TempFolder folder;
  const auto written = [&](const std::string& text) {
    tabular::write_csv(folder / "out.csv", {{"t", Texts{text}}});
    return read_bytes(folder / "out.csv");
  };
  for (const std::string text :
       {"=1+1", "+A1", "-A1", "@SUM(A1)", " =1", "\tx", "007", "1/2", "1e5", "1.50", "1234567890123456"}) {
    EXPECT_EQ(written(text), "\"t\"\n\"'" + text + "\"\n");
  }
  for (const std::string text : {"3", "-1", "0.5", "a;=1", "3 cats", ""}) {
    EXPECT_EQ(written(text), "\"t\"\n\"" + text + "\"\n");
  }
  EXPECT_EQ(written("＝é"), "\xEF\xBB\xBF\"t\"\n\"'＝é\"\n");
}

TEST(WriteCsv, IsReadBackExactly) {
  const TempFolder folder;
  const std::string path = folder / "new/out.csv";
  const Texts texts = {"=é", "a,\"b\"\nc"};
  tabular::write_csv(path, {{"text", texts}, {"id", std::vector<int64_t>{-1, 2}}, {"p", std::vector<float>{0.1F, 1}}},
                     {.for_spreadsheets = false});
  EXPECT_EQ(read_bytes(path), "\"text\",\"id\",\"p\"\n\"=é\",-1,0.1\n\"a,\"\"b\"\"\nc\",2,1\n");
  EXPECT_TRUE(
      fails<ArgumentError>([&] { tabular::write_csv(path, {{"a", texts}, {"b", Texts{"x"}}}); }, {"'b' has 1"}));
  EXPECT_EQ(tabular::read_table(path).texts("text"), texts);
}

}  // namespace
}  // namespace stoker::test
