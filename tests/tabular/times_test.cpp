#include "tabular/table_files.h"

namespace stoker::test {
namespace {

class TableTimes : public TableFiles {
 protected:
  tabular::Times times_of(const Texts& values, const tabular::TimeOptions& options = {}) const {
    std::string file = "id,time\n";
    for (const std::string& value : values) {
      file += "a,\"" + value + "\"\n";
    }
    return read(file).times("time", options);
  }

  ::testing::AssertionResult refuses(const Texts& values, std::initializer_list<std::string_view> parts) const {
    return fails<DataError>([&] { times_of(values); }, parts);
  }
};

constexpr double kMarch14 = 1'615'680'000;
constexpr double kDaySeconds = 86'400;

TEST_F(TableTimes, EverySpellingOfAMomentGivesTheSameTime) {
  for (const char* text : {"2021-03-14T21:05:00Z",
                           "2021-03-14 21:05",
                           "2021-03-14 21:05:00.000 UTC",
                           "2021-03-15T02:35:00+05:30",
                           "2021-03-14 13:05:00-08",
                           "2021-03-14T22:05:00+01:00[Europe/Paris]",
                           "20210314T210500Z",
                           "2021/3/14 21:05:00",
                           "3/14/2021 9:05 PM",
                           "3/14/21 9:05:00\u202Fp.m.",
                           "14/03/2021, 21:05",
                           "14.03.2021 21:05:00,0",
                           "21:05 14-03-2021",
                           "14-Mar-21 21:05",
                           "Sunday, March 14th, 2021 at 9:05pm",
                           "Sun, 14 Mar 2021 16:05:00 EST",
                           "Sun Mar 14 21:05:00 +0000 2021",
                           "Sun Mar 14 2021 22:05:00 GMT+0100 (Central European Standard Time)",
                           "14/Mar/2021:21:05:00 +0000",
                           "2021年3月14日 21:05"}) {
    const tabular::Times times = times_of({text});
    EXPECT_EQ(times.values.item<double>(), kMarch14 + (21 * 3600) + 300) << text;
    EXPECT_TRUE(times.are_dates);
  }
  for (const char* text : {"2021-03-14", "14.3.2021", "Mar. 14, 2021", "3/14/2021 12:00 AM", "2021-03-13T24:00"}) {
    EXPECT_EQ(times_of({text}).values.item<double>(), kMarch14) << text;
  }
}

TEST_F(TableTimes, OrderIsExactWhereADoubleIsNot) {
  for (const Texts& values :
       std::vector<Texts>{{"1615680000000000002", "1615680000000000001", "1615680000000000002.0", "9"},
                          {"1615680000.000000002", "1615680000.000000001", "1615680000.0000000020", "-1.5e3"},
                          {"-1615680000,000000001", "-1615680000,000000002", "-1615680000,000000001", "-1615680001"},
                          {"2021-03-14 09:05:00.000000002", "2021-03-14 09:05:00.000000001",
                           "2021-03-14T09:05:00.000000002", "1066-10-14"}}) {
    EXPECT_THAT(to_vector(times_of(values).order), ElementsAre(2, 1, 2, 0)) << values[0];
  }
  EXPECT_FALSE(times_of({"20210314"}).are_dates);
}

TEST_F(TableTimes, TheWholeColumnSettlesDayAndMonth) {
  const auto first_day = [&](const Texts& values, const tabular::TimeOptions& options = {}) {
    return (times_of(values, options).values[0].item<double>() - kMarch14) / kDaySeconds;
  };
  EXPECT_EQ(first_day({"3/4/2021", "3/14/2021"}), -10);
  EXPECT_EQ(first_day({"3/4/2021", "14/3/2021"}), 20);
  EXPECT_EQ(first_day({"03.04.2021"}), 20);
  EXPECT_EQ(first_day({"3/3/2021"}), -11);
  EXPECT_EQ(first_day({"3/4/2021"}, {.day_first = false}), -10);
  EXPECT_TRUE(refuses({"3/3/2021", "3/4/2021"}, {"line 3, column 'time'", "3/4/2021", "day_first"}));
  EXPECT_TRUE(refuses({"3/14/2021", "14/3/2021"}, {"line 3", "day first", "line 2"}));
  EXPECT_TRUE(refuses({"21/03/14", "21/03/15"}, {"year first or last"}));
}

TEST_F(TableTimes, WhatIsNotATimeIsRefusedWithItsPlace) {
  EXPECT_TRUE(refuses({"2021-03-14", ""}, {"line 3, column 'time'", "missing"}));
  EXPECT_TRUE(refuses({"2021-02-29"}, {"no day 29 of month 2 in 2021"}));
  EXPECT_TRUE(refuses({"2021-03-14", "44269"}, {"line 3", "'44269' is a number"}));
  EXPECT_TRUE(refuses({"44269", "2021-03-14"}, {"line 3", "is a date"}));
  for (const char* text : {"yesterday", "09:05", "14-Mar", "2021-03-14 25:00", "2021-03-14 9:61", "2021-03-14 13:00 PM",
                           "2021-03-14 09:05 IST", "1/2/3/2021", "2021-003-14"}) {
    EXPECT_TRUE(refuses({text}, {text, "neither a number nor a date"}));
  }
}

TEST_F(TableTimes, TimesWithoutAZoneAmongOthersGetAWarning) {
  times_of({"2021-03-14T09:00Z", "2021-03-14T09:00"});
  EXPECT_TRUE(mentions(warnings(), {"line 3", "UTC"}));
}

}  // namespace
}  // namespace stoker::test
