#include "shoal/io/ids.h"

#include <fmt/core.h>
#include <gtest/gtest.h>
#include <xxhash.h>

#include <limits>

namespace shoal::testing {
namespace {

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

}  // namespace
}  // namespace shoal::testing
