#include "tabular/table_files.h"

namespace stoker::test {
namespace {

using JsonRecords = TableFiles;
using ParquetFile = TableFiles;
using AnyTable = TableFiles;

TEST_F(JsonRecords, AreReadFromLinesOrAnArray) {
  for (const std::string bytes : {
           "{\"text\":\"NA\",\"label\":3}\n{\"text\":\"é\",\"label\":\"3\"}\n{\"text\":1.10,\"label\":10}",
           "\xEF\xBB\xBF{\"text\":\"NA\",\"label\":3.0}\r\n\r\n{\"label\":3,\"Text "
           "\":\"\\u00e9\",\"more\":[{\"text\":0}]}\r\n"
           "{\"text\":\"1.10\",\"label\":\" 10\"}\r\n",
           "[\n {\"text\": \"NA\",\n  \"label\": 3},\n {\"text\": \"é\", \"label\": 3}, {\"text\": 1.10, \"label\": "
           "10}\n]\n",
       }) {
    SCOPED_TRACE(bytes);
    const auto table = read(bytes);
    EXPECT_THAT(table.texts("text"), ElementsAre("NA", "é", "1.10"));
    EXPECT_THAT(table.distinct_labels("label"), ElementsAre("3", "10"));
  }
}

TEST_F(JsonRecords, KeepTheirRowsWhereAKeyIsAbsent) {
  const auto table = read(R"({"b":1} {"a":"x"} {"b":null,"a":true})");
  EXPECT_THAT(table.column_names(), ElementsAre("b", "a"));
  EXPECT_THAT(table.texts("a"), ElementsAre("", "x", "true"));
  EXPECT_THAT(table.texts("b"), ElementsAre("1", "", ""));
  EXPECT_THAT(table.locate(2), HasSubstr("data.csv', line 1 (record 3)"));
}

TEST_F(JsonRecords, AreRefusedByLine) {
  EXPECT_TRUE(is_refused("{\"a\":1}\n\n{\"a\":2\n{\"a\":3}\n", {"line 3 (record 2)", "invalid JSON"}));
  EXPECT_TRUE(is_refused("{\"a\":1}\n{\"a\":1,\"a\":2}\n", {"line 2", "'a' comes twice"}));
  EXPECT_TRUE(is_refused("{\"a\":1}\n7\n", {"line 2", "must be a JSON object"}));
  EXPECT_TRUE(is_refused("[{\"a\":1},\n{\"a\":2},", {"after record 2", "cut short"}));
  EXPECT_TRUE(fails<DataError>([&] { read("{\"a\":1}\n{\"a\":[1]}\n").texts("a"); }, {"line 2, column 'a'", "list"}));
}

TEST_F(ParquetFile, GivesEachTypeAcrossRowGroups) {
  const auto table = read(stored("types.parquet"));
  EXPECT_THAT(table.texts("text"), ElementsAre("Hello, world", "Café", "NA"));
  EXPECT_THAT(to_vector(table.label_ids("label", table.distinct_labels("label"))), ElementsAre(1, 0, 1));
  EXPECT_THAT(table.distinct_labels("stars"), ElementsAre("2", "10"));
  EXPECT_THAT(table.texts("day"), ElementsAre("2024-01-01", "2024-01-02", "2024-01-03"));
  EXPECT_THAT(to_vector(table.numbers("id", {.dtype = at::kLong})), ElementsAre(9007199254740993, 2, 3));
  EXPECT_TRUE(are_close(table.matrix({"small", "flag", "price", "gap"}, {.fill_missing = 9}),
                        torch::tensor({{-1.0, 1.0, 1.25, 1.0}, {0.0, 0.0, 2.5, 9.0}, {1.0, 1.0, 9.0, 2.0}})));
}

TEST_F(ParquetFile, NamesWhatCannotBeUsed) {
  const std::string bytes = stored("types.parquet");
  const auto table = read(bytes);
  EXPECT_TRUE(fails<DataError>([&] { table.numbers("items"); }, {"column 'items'", "list<"}));
  EXPECT_TRUE(fails<DataError>([&] { table.texts("image"); }, {"row 2, column 'image'", "binary"}));
  EXPECT_TRUE(fails<DataError>([&] { table.numbers("price"); }, {"row 3, column 'price'", "missing"}));
  EXPECT_TRUE(fails<DataError>([&] { table.distinct_labels("gap"); }, {"row 2, column 'gap'", "empty"}));
  EXPECT_TRUE(is_refused(bytes.substr(0, bytes.size() / 2), {"Parquet", "cut short"}));
}

TEST_F(AnyTable, RefusesOtherFormatsByName) {
  EXPECT_TRUE(is_refused("PK\x03\x04\x14", {".xlsx", "save the sheet as CSV"}));
  EXPECT_TRUE(is_refused("\xD0\xCF\x11\xE0\xA1\xB1", {"Excel"}));
  EXPECT_TRUE(is_refused("<!DOCTYPE html>\n<html>", {"web page"}));
  EXPECT_TRUE(is_refused("version https://git-lfs.github.com/spec/v1\nsize 3\n", {"Git LFS"}));
  EXPECT_TRUE(is_refused(std::string("\x89PNG\r\n\x1A\n\0\0\0\rIHDR", 16), {"zero bytes", "not text"}));
  EXPECT_TRUE(is_refused("text,label\n\xCF\xF0\xE8\xE2\xE5\xF2 \xEC\xE8\xF0,a\n", {"save it again as UTF-8"}));
  EXPECT_TRUE(is_refused(stored("rows.csv.gz").substr(0, 30), {"cannot be unpacked"}));
  EXPECT_TRUE(fails<IoError>([] { tabular::read_table("absent.csv"); }, {"absent.csv", "No such file"}));
}

TEST_F(AnyTable, RefusesAFileWithNoRows) {
  for (const std::string_view bytes : {"", "\n \n", ",,\n,,\n", "text,label\n", "sep=;\n", "[]"}) {
    EXPECT_TRUE(is_refused<DataError>(bytes, {"no rows"})) << bytes;
  }
}

TEST_F(AnyTable, SuggestsTheNearestColumn) {
  EXPECT_TRUE(is_refused<DataError>("Title\nText;Labels\na;b\n",
                                    {"line 2", "no column 'label'", "did you mean 'Labels'?", "'Text', 'Labels'"},
                                    {.columns = {"text", "label"}}));
  const auto table = read("État civil,b\n1,2\n");
  EXPECT_TRUE(table.has_column("e\u0301TAT\u00A0 CIVIL"));
  EXPECT_FALSE(table.has_column("c"));
  EXPECT_TRUE(fails<DataError>([&] { table.texts("c"); }, {"no column 'c'", "'État civil', 'b'"}));
}

TEST_F(AnyTable, RefusesARepeatedColumnOnlyWhereItIsWanted) {
  const std::string bytes = "text,note,note \na,b,c\n";
  EXPECT_TRUE(is_refused<DataError>(bytes, {"two columns named 'note'", "2 and 3"}));
  EXPECT_TRUE(is_refused<DataError>(bytes, {"two columns named 'note'"}, {.columns = {"note"}}));
  EXPECT_THAT(read(bytes, {.columns = {"text", "TEXT"}}).column_names(), ElementsAre("text"));
  const auto table = read("ab,AB\n1,2\n");
  EXPECT_THAT(table.texts("AB"), ElementsAre("2"));
  EXPECT_TRUE(fails<DataError>([&] { table.texts("Ab"); }, {"two columns"}));
}

}  // namespace
}  // namespace stoker::test
