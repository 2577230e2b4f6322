#include "shoal/layers/moe/aux_loss.h"

#include <gmock/gmock.h>

#include "shoal/framework/tensor_buffer.h"
#include "support/devices.h"
#include "support/refusal.h"

namespace shoal::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

// Two of four tokens are this rank's.
struct Example {
  explicit Example(Device& where)
      : device(where),
        probabilities(where),
        assignments(where, std::vector<std::int64_t>{3, 1}),
        token_mask(where, std::vector<float>{1, 1}),
        dispatched(where, std::vector<std::uint8_t>{1, 1, 1, 1}),
        loss(where) {
    write_tensor(device, probabilities.resize(2, 2), {0.75F, 0.25F, 0.5F, 0.5F});
    inputs = {.probabilities = probabilities.view(),
              .assignments = assignments.data(),
              .assignments_shape = {2},
              .token_mask = std::span(token_mask.data(), 2),
              .dispatch_token_mask = std::span(dispatched.data(), 4),
              .experts = 2};
  }

  AuxLoss::Results run() {
    loss.count(inputs);
    loss.evaluate(inputs.probabilities);
    return download(device, loss.results(), 1).front();
  }

  std::vector<float> gradient() {
    TensorBuffer slopes(device);
    loss.backward(1, {slopes.resize(2, 2)});
    return read_tensor(device, slopes.view());
  }

  Device& device;
  TensorBuffer probabilities;
  Array<std::int64_t> assignments;
  Array<float> token_mask;
  Array<std::uint8_t> dispatched;
  AuxLoss loss;
  AuxLossInputs inputs;
};

using AuxLosses = DeviceTest;

TEST_P(AuxLosses, TheScaleChangesTheValueAndNotTheGradient) {
  Example example(device());
  const AuxLoss::Results scaled = example.run();
  EXPECT_EQ(scaled.loss, 1.125F);
  EXPECT_EQ(scaled.tokens, 4);
  EXPECT_THAT(download(device(), example.loss.fractions(), 2), ElementsAre(0.75F, 0.25F));
  EXPECT_THAT(example.gradient(), ElementsAre(0.375F, 0.125F, 0.375F, 0.125F));
  example.inputs.token_mask.reset();
  EXPECT_EQ(example.run().loss, 0.5625F);
  EXPECT_THAT(example.gradient(), ElementsAre(0.375F, 0.125F, 0.375F, 0.125F));
}

TEST_P(AuxLosses, TheGradientMatchesFiniteDifferences) {
  Example example(device());
  example.inputs.token_mask.reset();
  const float before = example.run().loss;
  const std::vector<float> gradient = example.gradient();
  const std::vector<float> start = read_tensor(device(), example.probabilities.view());
  for (std::size_t i = 0; i < start.size(); ++i) {
    std::vector<float> moved = start;
    moved[i] += 0.125F;
    write_tensor(device(), example.probabilities.view(), moved);
    EXPECT_FLOAT_EQ((example.run().loss - before) / 0.125F, gradient[i]);
  }
}

TEST(AuxLossInputs, ThoseThatDoNotFitAreRefused) {
  const auto refusal_after = [](const std::function<void(AuxLossInputs&)>& change) {
    Example example(device_named("cpu"));
    change(example.inputs);
    return refusal([&] { example.run(); });
  };
  EXPECT_THAT(refusal_after([](auto& inputs) { inputs.assignments_shape = {2, 1}; }),
              HasSubstr("shape [2, 1], but [2] or [rows, 2]"));
  EXPECT_THAT(refusal_after([](auto& inputs) { inputs.assignments_shape = {1, 1, 2}; }),
              HasSubstr("shape [1, 1, 2]"));
  EXPECT_THAT(refusal_after([](auto& inputs) { inputs.probabilities.rows = 1; }),
              HasSubstr("2 entries for 1 tokens"));
  EXPECT_THAT(refusal_after([](auto& inputs) { inputs.experts = 0; }), HasSubstr("at least 1"));
  EXPECT_THAT(refusal_after([](auto& inputs) { inputs.top_k = 0; }), HasSubstr("at least 1"));
  EXPECT_THAT(refusal_after([](auto& inputs) { inputs.least_tokens = 0; }), HasSubstr("above 0"));
}

SHOAL_ON_EACH_DEVICE(AuxLosses);

}  // namespace
}  // namespace shoal::testing
