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
  EXPECT_EQ(GradientBuckets(spread->model.graph(), spread->store().layouts().front(),
                            spread->context.data_group(), spread->context.groups().along(kTensorAxis))
                .count(),
            world().all().size() > 1 ? 2 : 0);
  for (Index step = 1; step <= 5; ++step) {
    const double want = alone->train_step(step);
    EXPECT_NEAR(spread->train_step(step), want, 1e-5 * want);
  }
}

std::unique_ptr<SmallModel> split_model(Context& context, std::vector<std::string> assignments) {
  const auto* layers = R"(
    {name = "encoder", type = "stu", inputs = ["items"], heads = 6, attention_dim = 2, hidden_dim = 3},
    {name = "body", type = "mlp", inputs = ["encoder"], dims = [17, 10], activation = "tanh"})";
  assignments.emplace_back("train.micro_batches=3");
  return std::make_unique<SmallModel>(context, small_job(layers, 10, assignments),
                                      random_events({7, 3, 9, 13, 20, 2, 5}, 30));
}

TEST_P(DistributedModels, EveryOptimizerTrainsAsOnOneRankWithItsStateSharded) {
  std::vector<std::vector<std::string>> meshes = other_meshes();
  meshes.emplace_back();
  for (const std::string type : {"sgd", "adagrad", "rowwise_adagrad", "adam", "ftrl"}) {
    const std::vector<std::string> rule{"optimizer.type=" + type, "optimizer.learning_rate=0.02",
                                        "optimizer.clip_norm=0.3"};
    for (std::vector<std::string> mesh : meshes) {
      SCOPED_TRACE(fmt::format("{} {}", type, fmt::join(mesh, " ")));
      mesh.insert(mesh.end(), rule.begin(), rule.end());
      mesh.emplace_back("mesh.shard_optimizer=true");
      const auto spread = split_model(mesh_context(GetParam(), mesh), mesh);
      const auto alone = split_model(solo_context(GetParam()), rule);
      for (Index step = 1; step <= 3; ++step) {
        const double want = alone->train_step(step);
        EXPECT_NEAR(spread->train_step(step), want, 1e-5 * want);
      }
      for (const Parameter& parameter : alone->store().all()) {
        EXPECT_TRUE(is_close(spread->values(parameter), alone->values(parameter), 1e-3)) << parameter.name;
      }
    }
  }
}

TEST_P(DistributedModels, ASteadyStepAllocatesNothingOnAnyMesh) {
  for (const std::vector<std::string>& mesh : other_meshes()) {
    const auto model = split_model(mesh_context(GetParam(), mesh), mesh);
    // Three blocks of input take turns.
    for (Index step = 1; step <= 3; ++step) {
      model->train_step(1);
    }
    const std::pair memory(device().live_bytes(), device().layout_version());
    model->train_step(1);
    EXPECT_EQ(std::pair(device().live_bytes(), device().layout_version()), memory) << mesh.back();
  }
}

SHOAL_ON_EACH_DEVICE(Models);
SHOAL_ON_EACH_DEVICE(DistributedModels);

}  // namespace
}  // namespace shoal::testing
