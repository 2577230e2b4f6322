#include "shoal/layers/loss/pointwise_losses.h"

#include "shoal/framework/batch_builder.h"
#include "support/models.h"

namespace shoal::testing {
namespace {

struct Outcome {
  double loss = 0;
  std::vector<float> gradient;  // Of each token's logit.
};

// Of these rows, in a global batch of `batch_size`.
Outcome run_losses(Context& context, const std::vector<float>& logits, const std::vector<float>& labels,
                   float batch_size, bool pad = false, int losses = 1) {
  constexpr Field::Kind kNumbers = Field::Kind::numbers;
  const BatchSchema schema{{{"x", kNumbers}, {"label", kNumbers, 1, Field::Role::label}}, 1};
  Graph graph(context.device(), schema, {RandomKey(1)});
  RowHeads heads;
  graph.provide(heads);
  const Value x = graph.find("x");
  for (int loss = 0; loss < losses; ++loss) {
    LayerSpec spec{graph, fmt::format("loss{}", loss), {x, graph.find("label")}, {}};
    make_binary_cross_entropy(spec);
  }
  graph.finish();

  BatchBuilder builder(context.device(), schema, pad);
  const RowBlock rows{count_of(logits), {{kNumbers, false, 1, logits}, {kNumbers, false, 1, labels}}};
  graph.bind(builder.build(rows, BatchShare(rows.rows), {1, 1 / batch_size}), true);
  graph.poison_buffers();
  graph.forward();
  graph.backward();
  return {download(context.device(), graph.loss(), 1).front(),
          read_tensor(context.device(), graph.gradient(x))};
}

using BinaryCrossEntropy = DeviceTest;

TEST_P(BinaryCrossEntropy, GradientsMatchFiniteDifferences) {
  constexpr float kStep = 1e-2F;
  const std::vector<float> logits{-3, -0.5, 0, 0, 0.7, 4};
  const std::vector<float> labels{1, 0, 0, 1, 1, 0};
  for (const int losses : {1, 2}) {
    const auto run = [&](std::size_t row, float change) {
      std::vector<float> changed = logits;
      changed[row] += change;
      return run_losses(solo_context(GetParam()), changed, labels, 6, false, losses);
    };
    for (std::size_t row = 0; row < logits.size(); ++row) {
      const double slope = (run(row, kStep).loss - run(row, -kStep).loss) / (2 * kStep);
      EXPECT_NEAR(run(row, 0).gradient[row], slope, 1e-4) << "row " << row;
    }
  }
}

TEST_P(BinaryCrossEntropy, IsExactAtExtremeLogits) {
  const Outcome wrong = run_losses(solo_context(GetParam()), {1e4, -1e4}, {0, 1}, 2);
  EXPECT_EQ(wrong.loss, 1e4);
  EXPECT_EQ(wrong.gradient, (std::vector<float>{0.5, -0.5}));
  const Outcome right = run_losses(solo_context(GetParam()), {30}, {1}, 1);
  EXPECT_NEAR(right.loss / std::exp(-30), 1, 1e-5);
  EXPECT_NEAR(right.gradient[0] / std::exp(-30), -1, 1e-5);
}

TEST_P(BinaryCrossEntropy, IsAMeanOverTheGlobalBatchWithoutItsPadding) {
  const Outcome padded = run_losses(solo_context(GetParam()), {0, 0}, {0, 1}, 8, true);
  EXPECT_NEAR(padded.loss, std::log(2) / 4, 1e-7);
  std::vector<float> want{1.0F / 16, -1.0F / 16};
  want.resize(64);
  EXPECT_EQ(padded.gradient, want);
  EXPECT_EQ(run_losses(solo_context(GetParam()), {}, {}, 8).loss, 0);
}

SHOAL_ON_EACH_DEVICE(BinaryCrossEntropy);

}  // namespace
}  // namespace shoal::testing
