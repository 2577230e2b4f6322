#include "support/models.h"

namespace shoal::testing {
namespace {

std::unique_ptr<SmallModel> two_block_model(Context& context, const std::vector<std::string>& assignments) {
  const auto* layers = R"({name = "body", type = "hstu", inputs = ["items"], blocks = 2, dropout = 0.2})";
  return std::make_unique<SmallModel>(context, small_job(layers, 64, assignments),
                                      random_events({70, 3, 9, 130, 20}, 90));
}

using Models = DeviceTest;

TEST_P(Models, ASteadyStepAllocatesNothing) {
  const auto model = two_block_model(solo_context(GetParam()), {"train.precision=bf16"});
  // Three blocks of input take turns.
  for (Index step = 1; step <= 3; ++step) {
    model->train_step(step);
  }
  device().reset_peak_bytes();
  const Index bytes = device().peak_bytes();
  const Index version = device().layout_version();
  for (Index step = 4; step <= 7; ++step) {
    model->train_step(step);
  }
  EXPECT_EQ(device().peak_bytes(), bytes);
  EXPECT_EQ(device().layout_version(), version);
}

// Evaluation between the steps takes other shapes and buffers, and so retires recordings.
TEST_P(Models, StepsRepeatBitForBitWhateverRunsBetweenThem) {
  for (const char* precision : {"train.precision=fp32", "train.precision=bf16"}) {
    const auto first = two_block_model(solo_context(GetParam()), {precision, "optimizer.clip_norm=0.1"});
    std::vector<double> losses;
    for (Index step = 1; step <= 8; ++step) {
      losses.push_back(first->train_step(step));
    }
    const auto second = two_block_model(solo_context(GetParam()), {precision, "optimizer.clip_norm=0.1"});
    for (Index step = 1; step <= 8; ++step) {
      EXPECT_EQ(second->train_step(step), losses[step - 1]) << precision << ", step " << step;
      const std::vector<Index> many(3 * step, 3);
      second->model.infer(second->feeder->feed(second->data->test(), many, 0));
    }
    EXPECT_LT(losses.back(), losses.front());
  }
}

using DistributedModels = DeviceTest;

TEST_P(DistributedModels, TrainingWithClippingAndSeveralBucketsIsThatOfOneRank) {
  const std::vector<std::string> assignments{"optimizer.clip_norm=0.05", "optimizer.type=sgd",
                                             "optimizer.learning_rate=1"};
  const auto spread = two_block_model(world_context(GetParam()), assignments);
  const auto alone = two_block_model(solo_context(GetParam()), assignments);
  EXPECT_EQ(GradientBuckets(spread->model.graph(), spread->context.groups()).count(),
            world().all().size() > 1 ? 2 : 0);
  for (Index step = 1; step <= 5; ++step) {
    const double want = alone->train_step(step);
    EXPECT_NEAR(spread->train_step(step), want, 1e-5 * want);
  }
}

SHOAL_ON_EACH_DEVICE(Models);
SHOAL_ON_EACH_DEVICE(DistributedModels);

}  // namespace
}  // namespace shoal::testing
