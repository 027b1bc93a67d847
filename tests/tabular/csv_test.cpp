#include "support/utf16.h"
#include "tabular/table_files.h"

namespace stoker::test {
namespace {

using Csv = TableFiles;

TEST_F(Csv, KeepsEveryLineOfAFileWithNoHeader) {
  const tabular::Table table = read("OK\tOK\n1\t2\nOK\tOK\n", {.has_header = false});
  EXPECT_THAT(table.column_names(), ElementsAre("1", "2"));
  EXPECT_THAT(table.texts("2"), ElementsAre("OK", "2", "OK"));
  EXPECT_EQ(table.row_in_file(0), 1);
  EXPECT_THAT(read("a;b", {.columns = {"2"}, .has_header = false}).texts("2"), ElementsAre("b"));
  EXPECT_THAT(read("\"Hi\" there\tx\nb\ty\n", {.has_header = false}).texts("1"), ElementsAre("\"Hi\" there", "b"));
}

TEST_F(Csv, ReadsTheSameRowsHoweverTheyWereSaved) {
  const std::string rows = "\"Hello, world\",greet\nCafé,food\n";
  const Texts files = {
      "text,label\n" + rows,
      "\xEF\xBB\xBFtext,label\n" + rows,
      "text,label\r\n\"Hello, world\",greet\r\nCafé,food",
      "text,label\r\"Hello, world\",greet\rCafé,food\r",
      "text,label\r\r\n\"Hello, world\",greet\r\r\nCafé,food\r\r\n",
      "text,label\n\"Hello, world\",greet\nCaf\xE9,food\n",
      utf16(u"\uFEFFtext\tlabel\r\nHello, world\tgreet\r\nCafé\tfood\r\n", std::endian::little),
      utf16(u"text,label\n\"Hello, world\",greet\nCafé,food\n", std::endian::big),
      "text;label\nHello, world;greet\nCafé;food\n",
      "text|label\nHello, world|greet\nCafé|food\n",
      "sep=;\ntext;label\nHello, world;greet\nCafé;food\n",
      "\"sep=^\"\ntext^label\nHello, world^greet\nCafé^food\n",
      "\"text\",\"label\"\n\"Hello, world\",\"greet\"\n\"Café\",\"food\"\n\"\",\"\"\n",
      "label, text\ngreet, \"Hello, world\"\nfood, Café\n",
      "\n,\ntext,label\n\n\"Hello, world\",greet\n , \n   \nCafé,food\n,,\n\n",
      "Intents\ntext,label\n" + rows,
      "Intents,\n,\ntext,label\n" + rows,
      "\"Best\" intents\n\ntext,label\n" + rows,
      "Intents, 2024\n\ntext;label\nHello, world;greet\nCafé;food\n",
      "Exported,2024-01-02,\nBy,Ann,\n,,\nid,text,label\n1,\"Hello, world\",greet\n2,Café,food\n",
      "text,label,\n\"Hello, world\",greet,\nCafé,food,\n",
      "text,label\n\"Hello, world\",greet,,\nCafé,food\n",
      "text,label,,\n" + rows,
      " TEXT\u00A0,\u200BLabel \n" + rows,
      "text,label\n\"Hello, world\", greet\u00A0\nCafé,food \n",
      ",text,label\n0,\"Hello, world\",greet\n1,Café,food\n",
      "text,label\n\"Hello, world\",greet\n\xEF\xBB\xBF\"text\",label\nCafé,food\n",
      stored("rows.csv.gz"),
      stored("rows.csv.bz2"),
      stored("rows.csv.zst"),
  };
  for (const std::string& bytes : files) {
    for (const Texts& columns : {Texts{}, Texts{"text", "label"}}) {
      SCOPED_TRACE(::testing::PrintToString(bytes) + ::testing::PrintToString(columns));
      const auto table = read(bytes, {.columns = columns});
      EXPECT_THAT(table.texts("text"), ElementsAre("Hello, world", "Café"));
      EXPECT_THAT(to_vector(table.label_ids("label", {"food", "greet"})), ElementsAre(1, 0));
    }
  }
  for (const std::string name : {"DATA.CSV", "data.tsv", "data.json", "data.parquet", "data.xls", "data"}) {
    EXPECT_EQ(read(files.front(), {}, name).num_rows(), 2) << name;
  }
}

TEST_F(Csv, LeavesTextAsItIs) {
  const auto table =
      read("text,n\r\nNA,1\r\nnull,2\r\n007,3\r\n 1.50 ,4\r\n5\" nail,5\r\n\"a\r\n\r\n\"\"b\"\"\",6\r\n");
  EXPECT_THAT(table.texts("text"), ElementsAre("NA", "null", "007", " 1.50 ", "5\" nail", "a\n\n\"b\""));
  EXPECT_THAT(warnings(), IsEmpty());
}

TEST_F(Csv, ReadsUtf16InAnotherScriptWithNoMark) {
  const auto table = read(utf16(u"text\nЗдравствуйтеуважаемыегоспода\n", std::endian::little));
  EXPECT_THAT(table.texts("text"), ElementsAre("Здравствуйтеуважаемыегоспода"));
}

TEST_F(Csv, TakesWholeLinesWhereThereIsOneColumn) {
  for (const Texts& columns : {Texts{}, Texts{"text"}}) {
    EXPECT_THAT(read("text\nHi, you\nplain\n\"a, \"\"b\"\"\"\nx; y\n", {.columns = columns}).texts("text"),
                ElementsAre("Hi, you", "plain", "a, \"b\"", "x; y"));
  }
  EXPECT_THAT(read("text\nHi, you\nBye, you\n", {.columns = {"text"}}).texts("text"),
              ElementsAre("Hi, you", "Bye, you"));
  EXPECT_THAT(read("# Exported\n# By Ann\ntext\nHi\n", {.columns = {"text"}}).texts("text"), ElementsAre("Hi"));
  EXPECT_THAT(read("New mail\n\ntext\nHi\n", {.columns = {"text"}}).texts("text"), ElementsAre("Hi"));
  EXPECT_THAT(read("Text\n\ntext,id\nHi,1\n", {.columns = {"text"}}).texts("text"), ElementsAre("Hi"));
}

TEST_F(Csv, FindsTheHeaderByTheNamesOrTheLineGiven) {
  const std::string grouped = "In,,Out,\nid,text,label,note\n1,Hi,a,\n";
  EXPECT_THAT(read(grouped, {.columns = {"label", "text"}}).column_names(), ElementsAre("label", "text"));
  EXPECT_THAT(warnings(), HasSubstr("line 2: this is the header, so the lines above it are skipped, from: In,,Out,"));
  EXPECT_THAT(read(grouped, {.header_line = 2}).column_names(), ElementsAre("id", "text", "label", "note"));
  // A value is not taken for the header, which would lose the rows above it.
  EXPECT_TRUE(
      is_refused<DataError>("body,kind\nHi,image\nBye,text\nOk,image\n", {"no column 'text'"}, {.columns = {"text"}}));
}

TEST_F(Csv, ReadsTabsWithNoQuotingWithoutLosingRows) {
  EXPECT_THAT(read("text\tlabel\n\"Hi\" she said\ta\n\"open\tb\n").texts("text"),
              ElementsAre("\"Hi\" she said", "\"open"));
  EXPECT_THAT(warnings(), HasSubstr("quotes are read as text"));
  EXPECT_THAT(read("text\tlabel\n\"open\ta\nmid\tb\nshut\"\tc\n").texts("text"),
              ElementsAre("\"open", "mid", "shut\""));
  EXPECT_THAT(read("text\tlabel\n\"two\nlines\"\ta\n").texts("text"), ElementsAre("two\nlines"));
}

TEST_F(Csv, RefusesRowsThatDoNotFitTheHeader) {
  EXPECT_TRUE(
      is_refused("text,label\n\"a\nb\",x\n\nHi, you,y\n", {"line 5 (row 4)", "3 values", "names 2", "Hi, you,y"}));
  EXPECT_TRUE(is_refused("text,label\na,x\nb\n", {"line 3", "1 value,"}));
  EXPECT_TRUE(is_refused("text,label\na,b,x\nc,d,y\ne,f,z\n", {"line 2", "3 values"}));
  EXPECT_TRUE(is_refused("text,label,\na,x,\nHi, you,y,\n", {"line 3", "4 values"}));
  EXPECT_TRUE(is_refused("text,label,\na,x\nHi, you,y\n", {"line 3", "3 values"}));
  EXPECT_TRUE(is_refused("text,label,note\nHi, you,y,\na,x,\n", {"line 2", "4 values"}));
}

TEST_F(Csv, RefusesQuotesThatWouldSwallowRows) {
  EXPECT_TRUE(is_refused("label,text\na,ok\nb,\"open\nc,three\n", {"line 3", "never closed"}));
  EXPECT_TRUE(is_refused("text,label\n\"one,a\ntwo,b\n\"three\",c\n", {"line 2", "never closed"}));
  EXPECT_TRUE(is_refused("text,label\n\"Hi\" she said,a\n", {"line 2", "after its closing quote"}));
}

TEST_F(Csv, AsksForADelimiterThatCannotBeTold) {
  const std::string bytes = "a,b;c\n1,2;3\n";
  EXPECT_TRUE(is_refused(bytes, {"line 1", "',' or ';'", "sep="}));
  EXPECT_THAT(read(bytes, {.delimiter = ';'}).column_names(), ElementsAre("a,b", "c"));
  EXPECT_THAT(read(bytes, {.columns = {"a"}}).texts("a"), ElementsAre("1"));
  EXPECT_TRUE(fails<ArgumentError>([&] { read(bytes, {.delimiter = '"'}); }, {"delimiter"}));
}

TEST_F(Csv, WarnsOfWhatItSkipsOrDoubts) {
  const auto table = read("text,n,\na,1,\ntext,n,\n,2,check this\nTotal,3,\n");
  EXPECT_THAT(table.texts("text"), ElementsAre("a", "", "Total"));
  EXPECT_TRUE(mentions(warnings(), {"line 3: this repeats the header", "line 4: there is a value to the right",
                                    "line 5: this looks like a row of totals",
                                    "line 4, column 'text': the text is empty, as in 1 of the 3 rows"}));
}

}  // namespace
}  // namespace stoker::test
