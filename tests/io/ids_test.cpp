#include "shoal/io/ids.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <xxhash.h>

#include <limits>

#include "support/refusal.h"

namespace shoal::testing {
namespace {

using ::testing::HasSubstr;

TEST(Ids, PlainDecimalsAreThemselves) {
  using Limits = std::numeric_limits<Id>;
  for (const Id id : {Id{0}, Id{7}, Id{-1}, Id{100}, Limits::min(), Limits::max()}) {
    for (const std::string& cell : {fmt::format("{}", id), fmt::format("{}.0", id)}) {
      EXPECT_EQ(parse_id(cell).value().id, id);
      EXPECT_FALSE(parse_id(cell).value().is_hashed) << cell;
    }
  }
}

TEST(Ids, AnyOtherTextIsHashed) {
  for (const std::string_view cell : {"007", "00", "+7", "-0", "-07", "7.", "7.00", "7.5", ".0", "-", "1e3",
                                      " 7", "NA", "9223372036854775808", "-9223372036854775809"}) {
    EXPECT_EQ(parse_id(cell).value().id, static_cast<Id>(XXH3_64bits(cell.data(), cell.size()))) << cell;
    EXPECT_TRUE(parse_id(cell).value().is_hashed) << cell;
  }
  EXPECT_FALSE(parse_id("").has_value());
}

TEST(IdDictionary, NumbersIdsInOrderOfAppearance) {
  IdDictionary dictionary;
  for (const char* suffix : {"", ".0", ""}) {
    for (std::uint32_t i = 0; i < 1000; ++i) {
      ASSERT_EQ(dictionary.add(fmt::format("{}{}", i, suffix)), 2 * i);
      ASSERT_EQ(dictionary.add(fmt::format("0{}", i)), 2 * i + 1);
    }
  }
  EXPECT_EQ(dictionary.ids()[14], 7);
  EXPECT_EQ(dictionary.text(14), "");
  EXPECT_EQ(dictionary.text(15), "07");
}

TEST(IdDictionary, RefusesTwoSpellingsOfOneId) {
  // Enough texts that the hashes include short, long and negative numbers.
  for (int i = 0; i < 200; ++i) {
    const std::string text = fmt::format("item{}", i);
    const std::string number = std::to_string(parse_id(text).value().id);
    for (const auto& order : {std::pair(text, number), std::pair(number, text)}) {
      IdDictionary dictionary;
      dictionary.add(order.first);
      EXPECT_THAT(refusal([&] { dictionary.add(order.second); }), HasSubstr("both have the id " + number));
    }
  }
}

}  // namespace
}  // namespace shoal::testing
