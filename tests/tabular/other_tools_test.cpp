#include <arrow/array/array_nested.h>
#include <fmt/format.h>

#include <stoker/tabular/write_csv.h>

#include "support/utf16.h"
#include "tabular/parquet_writer.h"
#include "tabular/table_files.h"

namespace stoker::test {
namespace {

using NumPyText = TableFiles;
using SparkCsv = TableFiles;
using JsonTables = TableFiles;
using NestedColumns = TableFiles;
using UnlabelledRows = TableFiles;
using LargeTables = TableFiles;

TEST_F(NumPyText, DoesNotTakeASpreadsheetsErrorForAComment) {
  const auto table = read("t,x,y\n#DIV/0!,-2,3\n1.5,4,10\n2.5,5,11\n");
  EXPECT_THAT(table.column_names(), ElementsAre("t", "x", "y"));
  EXPECT_TRUE(are_close(table.numbers("x"), torch::tensor({-2.0, 4.0, 5.0})));
}

TEST_F(NumPyText, HasItsNamedColumnsWithAnyDelimiterAndComments) {
  for (const std::string_view bytes : {
           "# t x y\n0.5 -2 3\n1.5 4 10\n",
           "# t x y\n5.000000000000000000e-01 -2.000000000000000000e+00 3e+00\n1.5e+00 4e+00 1.0e+01\n",
           "#t x y\r\n0.5 -2 3 \r\n\r\n1.5 4 10 \r\n",
           "t x y\n0.5 -2 3\n1.5 4 10\n",
           "\"t\" \"x\" \"y\"\n0.5 -2 3\n1.5 4 10\n",
           "t x y\n0,5 -2 3\n1,5 4 10\n",
           "#     t      x      y\n   0.50  -2.00   3.00\n   1.50   4.00  10.00\n",
           "# t,x,y\n0.5,-2,3\n1.5,4,10\n",
           "# t, x, y\n0.5, -2, 3\n1.5, 4, 10\n",
           "# t,x,y\n0.5 -2 3\n1.5 4 10\n",
           "# t x y\n0.5,-2,3\n1.5,4,10\n",
           "# t x y\n0.5\t-2\t3\n1.5\t4\t10\n",
           "# t;x;y\n0,5;-2;3\n1,5;4;10\n",
           "\"# t\",\"x\",\"y\"\n\"0.5\",\"-2\",\"3\"\n\"1.5\",\"4\",\"10\"\n",
           "# The first run\n# t x y\n# ------\n0.5 -2 3\n# 9 9 9\n1.5 4 10\n# The end\n",
           "Pendulum, 2 runs\n\n# t x y\n0.5 -2 3\n1.5 4 10\n",
       }) {
    for (const Texts& columns : {Texts{}, Texts{"t", "x", "y"}}) {
      SCOPED_TRACE(bytes);
      const auto table = read(bytes, {.columns = columns});
      EXPECT_THAT(table.column_names(), ElementsAre("t", "x", "y"));
      EXPECT_TRUE(are_close(table.matrix({"t", "x", "y"}), torch::tensor({{0.5, -2.0, 3.0}, {1.5, 4.0, 10.0}})));
    }
  }
  EXPECT_TRUE(mentions(warnings(), {"line 3: this line starts with '#'", "from: # The first run"}));
}

TEST_F(NumPyText, MayHaveOneColumnOrWordsOrMissingValues) {
  EXPECT_THAT(read("# air speed\n1.5\n2.5\n").texts("air speed"), ElementsAre("1.5", "2.5"));
  EXPECT_THAT(read("# name mass\nmoon 7.3\nmars 64\n").texts("name"), ElementsAre("moon", "mars"));
  EXPECT_THAT(read("# a,b,note\n1,2,\n3,4,\n").texts("a"), ElementsAre("1", "3"));
  EXPECT_THAT(read("# name,kind\nmoon,rock\n").column_names(), ElementsAre("name", "kind"));
  EXPECT_THAT(read("# name kind\n\"the moon\" rock\n", {.columns = {"name", "kind"}}).texts("name"),
              ElementsAre("the moon"));
  EXPECT_THAT(to_vector(read("# a b\nnan nan\n1 2\n").numbers("a", {.dtype = at::kLong, .fill_missing = 7})),
              ElementsAre(7, 1));
  EXPECT_THAT(read("a b c\n1  3\n4 5 6\n", {.delimiter = ' '}).texts("b"), ElementsAre("", "5"));
  EXPECT_THAT(read(" a  b\n 1 \t2\n10 20\n", {.delimiter = ' '}).texts("b"), ElementsAre("2", "20"));
  EXPECT_THAT(warnings(), Not(HasSubstr("skipped")));
}

TEST_F(NumPyText, WithNoHeaderGetsAWarningThatNamesTheOption) {
  for (const std::string_view bytes :
       {"2.5e-01,1\n3,4\n", "2.5e-01 1\n3 4\n", "# Three word title\n2.5e-01 1\n3 4\n", "0,25;nan\n3;4\n"}) {
    SCOPED_TRACE(bytes);
    const size_t before = warnings().size();
    EXPECT_THAT(read(bytes, {.has_header = false}).numbers("1")[0].item<float>(), 0.25);
    EXPECT_THAT(warnings().substr(before), Not(HasSubstr("has_header")));
    EXPECT_EQ(read(bytes).num_rows(), 1);
    EXPECT_TRUE(mentions(warnings().substr(before), {"all numbers", "has_header"}));
  }
}

TEST_F(NumPyText, WarnsOfNoHeaderBeforeRefusingItsRepeatedNames) {
  EXPECT_EQ(read("2023,2024\n1,2\n", {.header_line = 1}).num_rows(), 1);
  EXPECT_EQ(read("region,2024\nwest,2\n").num_rows(), 1);
  EXPECT_THAT(warnings(), IsEmpty());
  EXPECT_TRUE(is_refused<DataError>("0,0\n1,2\n", {"two columns named '0'"}));
  EXPECT_THAT(warnings(), HasSubstr("has_header"));
}

TEST_F(NumPyText, NamesTheLineOfARaggedRow) {
  EXPECT_TRUE(is_refused("# a b c\n1 2\n3 4\n", {"line 2", "2 values", "names 3"}, {.columns = {"a", "b"}}));
  EXPECT_TRUE(is_refused("# a b c\n1 2\n1 2 3\n4 5 6\n", {"line 2", "2 values", "names 3"}));
  EXPECT_TRUE(is_refused("# a b c\n1 2 3\n4 5 6\n1 2 3 4\n", {"line 4", "4 values"}));
}

TEST_F(NumPyText, IsNotSeenInTextsThatHaveSpacesOrHashes) {
  EXPECT_THAT(read("source\n1 2 3\n4 5 6\n").texts("source"), ElementsAre("1 2 3", "4 5 6"));
  EXPECT_THAT(read("two digits\n1 2\n4 5\n", {.columns = {"two digits"}}).texts("two digits"),
              ElementsAre("1 2", "4 5"));
  EXPECT_THAT(read("unit price\n1 234\n2 345\n").column_names(), ElementsAre("unit price"));
  EXPECT_THAT(read("Chapter 1\nChapter 2\n", {.has_header = false}).column_names(), ElementsAre("1"));
  EXPECT_THAT(read("1 2 3,3 2 1\n4 5 6,6 5 4\n", {.has_header = false}).texts("2"), ElementsAre("3 2 1", "6 5 4"));
  EXPECT_THAT(read("1 2\t2 1\n4 5\t5 4\n", {.has_header = false}).texts("2"), ElementsAre("2 1", "5 4"));
  EXPECT_THAT(read("text,n\n# one,1\n#two,2\n").texts("text"), ElementsAre("# one", "#two"));
  EXPECT_THAT(read("#one,1\nplain,2\n", {.has_header = false}).texts("1"), ElementsAre("#one", "plain"));
  EXPECT_THAT(read("#,x\n1,2\n").column_names(), ElementsAre("#", "x"));
  EXPECT_THAT(read("# of rooms,price\n3,90\n", {.columns = {"# of rooms"}}).texts("# of rooms"), ElementsAre("3"));
}

TEST_F(NumPyText, GivesWholeNumbersAsLabels) {
  const auto table = read("# x y\n0.5 1.000000000000000000e+00\n0.7 0.000000000000000000e+00\n");
  EXPECT_THAT(table.distinct_labels("y"), ElementsAre("0", "1"));
  EXPECT_THAT(to_vector(table.label_ids("y", {"0.000000000000000000e+00", "1"})), ElementsAre(1, 0));
}

TEST_F(SparkCsv, IsReadWithTheOptionThatTheErrorNames) {
  for (const char delimiter : {',', '\t'}) {
    const std::string rows = fmt::format(R"("a \"b\"{0} c"{0}1
"5\""{0}2
"C:\\{0}\\"{0}3
\\host\dir{0}4
""{0}5
)",
                                         delimiter);
    const std::string file = fmt::format("text{}n\n{}", delimiter, rows);
    const auto texts = ElementsAre(fmt::format("a \"b\"{} c", delimiter), "5\"", fmt::format("C:\\{}\\", delimiter),
                                   R"(\\host\dir)", "");
    EXPECT_TRUE(is_refused(file, {"Spark", "escape_char"}));
    EXPECT_THAT(read(file, {.escape_char = '\\'}).texts("text"), texts);
    EXPECT_TRUE(is_refused(rows, {"escape_char"}, {.has_header = false}));
    EXPECT_THAT(read(rows, {.has_header = false, .escape_char = '\\'}).texts("1"), texts);
  }
  EXPECT_TRUE(is_refused("text\tn\n\"say \\\"hi\\\"\"\t1\n", {"escape_char"}));
  EXPECT_TRUE(is_refused("text,n\n\"a \\\", b\",1\n", {"line 2", "escape_char"}));
  EXPECT_TRUE(fails<ArgumentError>([&] { read("a\n1\n", {.escape_char = '\n'}); }, {"escape_char"}));
}

TEST_F(SparkCsv, LeavesABackslashInOtherFilesAlone) {
  EXPECT_THAT(read("path,n\n\"C:\\\",1\n").texts("path"), ElementsAre("C:\\"));
}

TEST_F(JsonTables, GiveTheSameRowsInEveryLayout) {
  for (const std::string_view bytes : {
           R"({"data":[{"text":"a]","n":1},{"text":"b\"","n":2}]})",
           R"({"version":2,"about":{"by":["me"]},"examples":[{"text":"a]","n":1},{"text":"b\"","n":2}],"tags":["x"]})",
           R"({"version":2,"data":{"text":["a]","b\""],"n":[1,2]}})",
           R"({"text":["a]","b\""],"n":[1,2]})",
           R"({"text":{"0":"a]","1":"b\""},"n":{"0":1,"1":2}})",
           R"({"7":{"text":"a]","n":1},"3":{"text":"b\"","n":2}})",
           R"({"columns":["text","n"],"index":[0,1],"data":[["a]",1],["b\"",2]]})",
           R"({"columns":["text","n"],"data":[["a]",1]]}{"columns":["text","n"],"data":[["b\"",2]]})",
           R"({"schema":{"fields":[{"name":"index"},{"name":"text"},{"name":"n"}],"primaryKey":["index"]},
               "data":[{"index":0,"text":"a]","n":1},{"index":1,"text":"b\"","n":2}]})",
       }) {
    for (const Texts& columns : {Texts{}, Texts{"Text", "n"}}) {
      SCOPED_TRACE(bytes);
      const auto table = read(bytes, {.columns = columns});
      EXPECT_THAT(table.column_names(), ElementsAre("text", "n"));
      EXPECT_THAT(table.texts("text"), ElementsAre("a]", "b\""));
      EXPECT_THAT(table.texts("n"), ElementsAre("1", "2"));
    }
  }
  EXPECT_THAT(read(R"([["a",1],["b",2]])").texts("2"), ElementsAre("1", "2"));
  EXPECT_THAT(warnings(), IsEmpty());
}

TEST_F(JsonTables, AreNotSeenInASingleRecord) {
  const std::string_view record = R"({"text":"a","spans":[{"text":"x"},{"text":"y"}]})";
  EXPECT_THAT(read(record, {.columns = {"text"}}).texts("text"), ElementsAre("a"));
  EXPECT_THAT(read(fmt::format("{0}\n{0}", record)).texts("text"), ElementsAre("a", "a"));
  EXPECT_THAT(read(R"({"pair":{"en":"a","de":"b"}})").column_names(), ElementsAre("pair.en", "pair.de"));
}

TEST_F(JsonTables, ThatAreAmbiguousAskForWhatWouldSettleIt) {
  const std::string_view splits = R"({"train":[{"a":1}],"test":[{"a":2}],"more":{"dev":[{"a":3}]}})";
  EXPECT_TRUE(is_refused(splits, {"json_field", "train, test"}));
  EXPECT_THAT(read(splits, {.json_field = "test"}).texts("a"), ElementsAre("2"));
  EXPECT_THAT(read(splits, {.json_field = "more.dev"}).texts("a"), ElementsAre("3"));
  EXPECT_TRUE(is_refused(splits, {"'tests'", "train, test, more"}, {.json_field = "tests"}));

  const std::string_view keyed = R"({"a":{"x":1,"y":2},"b":{"x":3,"y":4}})";
  EXPECT_TRUE(is_refused(keyed, {"(a, b)", "(x, y)", "name the columns"}));
  EXPECT_THAT(read(keyed, {.columns = {"a"}}).texts("a"), ElementsAre("1", "2"));
  EXPECT_THAT(read(keyed, {.columns = {"x"}}).texts("x"), ElementsAre("1", "3"));
  EXPECT_THAT(read(keyed, {.columns = {"b.y"}}).texts("b.y"), ElementsAre("4"));
  EXPECT_THAT(warnings(), IsEmpty());

  EXPECT_THAT(read(R"({"0":{"0":1,"1":2},"1":{"0":3,"1":4}})").texts("1"), ElementsAre("3", "4"));
  read("a\n1\n", {.json_field = "data"});
  EXPECT_TRUE(mentions(warnings(), {"outer keys are taken for the columns", "json_field does not apply"}));
}

TEST_F(JsonTables, AreRefusedWhereRowsAreMissingOrCutShort) {
  EXPECT_TRUE(is_refused(R"({"a":[1,2],"b":[1]})", {"record 2", "'a' and 'b'", "same rows"}));
  EXPECT_TRUE(is_refused(R"({"a":[1],"b":[1,2]})", {"'a' and 'b'"}));
  EXPECT_TRUE(is_refused(R"({"a":{"0":1,"1":2},"b":{"1":1,"0":2}})", {"same order"}));
  EXPECT_TRUE(is_refused("{\"columns\":[\"a\",\"b\"],\"data\":[\n[1,2],\n[3]]}",
                         {"line 3 (record 2)", "1 values", "2 columns"}));
  EXPECT_TRUE(is_refused("{\"data\":[\n{\"a\":1},\n{\"a\":2}", {"line 3", "invalid JSON"}));
  EXPECT_TRUE(is_refused<DataError>(R"({"version":1,"data":[]})", {"no rows"}));
}

TEST_F(JsonTables, TakePythonsNanForAMissingValue) {
  const auto table = read(R"({"text":"NaN","x":NaN} {"text":"b","x":2})");
  EXPECT_THAT(table.texts("text"), ElementsAre("NaN", "b"));
  EXPECT_THAT(to_vector(table.numbers("x", {.dtype = at::kLong, .fill_missing = 5})), ElementsAre(5, 2));
}

TEST_F(JsonTables, NameTheLineOfATextThatIsCutInsideAnEmoji) {
  EXPECT_THAT(read(R"({"a":"\ud83d\ude00"})").texts("a"), ElementsAre("😀"));
  EXPECT_TRUE(is_refused("{\"a\":\"ok\"}\n{\"a\":\"so \\ud83d\"}\n",
                         {"line 2:", "'\\ud83d'", "half of a surrogate pair", "emoji"}));
  EXPECT_TRUE(
      is_refused("{\"data\":[\n{\"a\":\"ok\"},\n{\n\"a\":\"\\uDE00 so\"}]}", {"line 4 (record 2)", "'\\uDE00'"}));
  EXPECT_TRUE(is_refused("a\nok\nso \xF0\x9F\x98\n", {"line 3", "cut inside an emoji"}));
  EXPECT_TRUE(is_refused("a\nso \xED\xA0\xBD\n", {"line 2", "cut inside an emoji"}));
  EXPECT_TRUE(is_refused(utf16(u"\uFEFFa\nok\n", std::endian::little) + "\x3D\xD8", {"line 3", "emoji"}));
  EXPECT_TRUE(fails<ArgumentError>([] { JsonObject::parse("{\n\"a\": \"\\ud83d...\"}"); },
                                   {"line 2", "half of a surrogate pair"}));
}

TEST_F(NestedColumns, OfJsonHaveDottedNames) {
  const std::string_view bytes = R"({"id":1,"pair":null}
{"id":2,"pair":{"en":"dog","more":{"n":4,"list":[{"en":0}]}},"last":true})";
  const auto table = read(bytes);
  EXPECT_THAT(table.column_names(), ElementsAre("id", "pair.en", "pair.more.n", "pair.more.list", "last"));
  EXPECT_THAT(table.texts("pair.en"), ElementsAre("", "dog"));
  EXPECT_THAT(read(bytes, {.columns = {"Pair.More.N"}}).texts("pair.more.n"), ElementsAre("", "4"));
  EXPECT_TRUE(fails<DataError>([&] { read(bytes, {.columns = {"pair"}}).texts("pair"); }, {"line 2", "'pair.name'"}));
  EXPECT_TRUE(is_refused<DataError>(bytes, {"did you mean 'pair.en'"}, {.columns = {"pair.em"}}));
  EXPECT_THAT(read(R"({"pair":{"0":{"en":"a"},"1":{"en":"b"}}})").texts("pair.en"), ElementsAre("a", "b"));
}

TEST_F(NestedColumns, WithKeysOfTheirOwnDoNotCostTheOtherColumns) {
  std::string bytes;
  for (int row = 0; row < 11'000; ++row) {
    bytes += fmt::format("{{\"id\":{0},\"counts\":{{\"word {0}\":1}}}}\n", row);
  }
  EXPECT_EQ(read(bytes, {.columns = {"id", "counts.word 10999"}}).texts("counts.word 10999").back(), "1");
  EXPECT_THAT(warnings(), Not(HasSubstr("too many")));
  EXPECT_THAT(read(bytes).column_names(), ElementsAre("id", "counts"));
  EXPECT_THAT(warnings(), HasSubstr("too many different keys"));
}

TEST_F(NestedColumns, OfParquetHaveDottedNames) {
  const auto inner = arrow::StructArray::Make({arrow_column<int64_t>({4, 5, 6})}, Texts{"n"}).ValueOrDie();
  const auto present = arrow::Buffer::FromString("\x05");  // The second row has no pair.
  const auto pair =
      arrow::StructArray::Make({arrow_lists({{1}, {}, {2}}), arrow_column<std::string>({"dog", "x", "cat"}), inner},
                               Texts{"list", "en", "more"}, present)
          .ValueOrDie();
  const TempFolder scratch;
  const std::string bytes =
      read_bytes(write_parquet(scratch / "file", {{"id", arrow_column<int64_t>({1, 2, 3})}, {"pair", pair}}, 2));
  const auto table = read(bytes);
  EXPECT_THAT(table.column_names(), ElementsAre("id", "pair.list", "pair.en", "pair.more.n"));
  EXPECT_THAT(table.texts("pair.en"), ElementsAre("dog", "", "cat"));
  EXPECT_THAT(read(bytes, {.columns = {"pair.more.n"}}).texts("pair.more.n"), ElementsAre("4", "", "6"));
  EXPECT_TRUE(fails<DataError>([&] { read(bytes, {.columns = {"pair"}}).texts("pair"); }, {"struct<", "en: string"}));
}

TEST_F(UnlabelledRows, GetAWarningUnlessTheNegativeLabelIsAClass) {
  read("y\n-1\n1\n").distinct_labels("y");
  read("y\n-2\n-1\n0\n1\n2\n").distinct_labels("y");
  EXPECT_THAT(warnings(), IsEmpty());
  EXPECT_THAT(read("y\n0\n1\n-1.0\n").distinct_labels("y"), ElementsAre("-1", "0", "1"));
  read("y\nspam\n-100\nham\n").distinct_labels("y");
  read("y\n-1\n").distinct_labels("y");
  EXPECT_TRUE(mentions(warnings(), {"line 4, column 'y': '-1' counts as a label", "unlabelled",
                                    "line 3, column 'y': '-100'", "line 2, column 'y': '-1'"}));
}

TEST_F(LargeTables, KeepEachRowsTextAndPlace) {
  constexpr int64_t kRows = 150'000;
  std::string bytes = "n,text\n";
  std::vector<int64_t> lines;
  for (int64_t row = 0, line = 2; row < kRows; ++row) {
    const bool has_gap = row % 1000 < 3;
    bytes += fmt::format("{},t{}\n{}", row, row, has_gap ? "\n" : "");
    lines.push_back(std::exchange(line, line + (has_gap ? 2 : 1)));
  }
  const auto table = read(bytes);
  const tabular::TextColumn texts = table.text_column("text");
  ASSERT_EQ(texts.size(), kRows);
  for (int64_t row = 0; row < kRows; ++row) {
    ASSERT_EQ(texts.at(row), fmt::format("t{}", row));
    ASSERT_EQ(table.row_in_file(row), lines[row]);
  }
  EXPECT_TRUE(fails<ArgumentError>([&] { texts.at(kRows); }, {"row"}));
}

TEST_F(LargeTables, AreWrittenInBatchesAsTheyWouldBeWhole) {
  const TempFolder folder;
  const auto rows = [](int64_t begin, int64_t end) -> std::vector<tabular::CsvColumn> {
    Texts texts;
    for (int64_t row = begin; row < end; ++row) {
      texts.push_back(row == 9000 ? "é" : fmt::format("t{}", row));
    }
    return {{"text", texts}};
  };
  for (const int64_t count : {0, 9000, 9001}) {
    tabular::write_csv(folder / "whole", rows(0, count));
    tabular::write_csv_in_batches(folder / "batches", count, rows);
    EXPECT_TRUE(read_bytes(folder / "batches") == read_bytes(folder / "whole")) << count;
    EXPECT_EQ(read_bytes(folder / "batches").starts_with("\xEF\xBB\xBF"), count > 9000);
  }
}

}  // namespace
}  // namespace stoker::test
