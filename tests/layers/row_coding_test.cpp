#include "shoal/layers/quantized/row_coding.h"

#include <gmock/gmock.h>

#include "support/numbers.h"
#include "support/packed_calls.h"
#include "support/refusal.h"

namespace shoal::testing {
namespace {

using ::testing::HasSubstr;

// Each code must come back, and so must the nearer neighbour of what lies between two, or the even one.
template <class Decode, class Encode>
void expect_nearest_even(std::uint32_t last, const Decode& decode, const Encode& encode) {
  for (std::uint32_t code = 0; code < last; ++code) {
    const float middle = (decode(code) + decode(code + 1)) / 2;
    ASSERT_LT(decode(code), middle);
    ASSERT_EQ(encode(decode(code)), code);
    ASSERT_EQ(encode(std::nextafter(middle, 0.0F)), code);
    ASSERT_EQ(encode(middle), code + code % 2);
    ASSERT_EQ(encode(std::nextafter(middle, INFINITY)), code + 1);
  }
}

TEST(RowCoding, RoundsToTheNearestHalf) {
  expect_nearest_even(
      0x7bff, [](std::uint32_t code) { return from_fp16(code); }, [](float value) { return to_fp16(value); });
  EXPECT_EQ(from_fp16(1), 0x1p-24F);
  EXPECT_EQ(from_fp16(0xfbff), -65504);
  EXPECT_EQ(to_fp16(65519.99F), 0x7bff);
  EXPECT_EQ(to_fp16(-65520), 0xfc00);
  EXPECT_TRUE(std::isnan(from_fp16(to_fp16(NAN))));
}

TEST(RowCoding, RoundsToTheNearestFp8) {
  for (const Fp8 format : {Fp8{}, Fp8{5, 15}, Fp8{2, 1}, Fp8{4, 40}}) {
    const std::uint32_t last = format.encode(1e30F);
    EXPECT_EQ(format.decode(last), format.largest_written());
    expect_nearest_even(
        last, [&](std::uint32_t code) { return format.decode(code); },
        [&](float value) { return format.encode(value); });
  }
  EXPECT_EQ(Fp8{}.largest_written(), 240);
  EXPECT_EQ(Fp8{}.decode(0xff), -480);
  EXPECT_EQ(Fp8{}.encode(-0.0F), 0x80);
  EXPECT_EQ(Fp8::fitting(240).bias, 7);
  EXPECT_EQ(Fp8::fitting(241).bias, 6);
  EXPECT_EQ(Fp8::fitting(0.03F).bias, 19);
}

TEST(RowCoding, IntegersAreOffByHalfAStep) {
  for (const Precision precision : {Precision::int8, Precision::int4, Precision::int2}) {
    const RowCoding coding{64, precision};
    const std::vector<float> values = random_values(RandomKey(1), coding.dim);
    const std::vector<std::byte> row = pack_rows(coding, values);
    for (Index column = 0; column < coding.dim; ++column) {
      EXPECT_NEAR(coding.decode(row.data(), column), values[column],
                  1.0 / ((1 << bits_of(precision)) - 1) + 2e-3);
    }
  }
}

TEST(RowCoding, RefusesWhatItCannotHold) {
  const auto refusal_of = [](Precision precision, const std::vector<float>& values) {
    return refusal([&] { pack_rows({4, precision}, values); });
  };
  EXPECT_THAT(refusal_of(Precision::fp32, {0, NAN, 0, 0}), HasSubstr("not finite"));
  EXPECT_THAT(refusal_of(Precision::fp16, {0, 70000, 0, 0}), HasSubstr("value 70000 is too large"));
  EXPECT_THAT(refusal_of(Precision::int8, {0, -70000, 0, 0}), HasSubstr("value -70000 is too large"));
  EXPECT_THAT(refusal_of(Precision::int2, {0, 3e5, 0, 0}), HasSubstr("scale 100000 is too large"));
}

}  // namespace
}  // namespace shoal::testing
