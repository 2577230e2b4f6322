// The mixture on given tensors: its kernels at the edges of their tiles, and what other frameworks got wrong.
#include <gmock/gmock.h>

#include "shoal/bench/sequence_rig.h"
#include "support/devices.h"
#include "support/numbers.h"

namespace shoal::testing {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;
using Kind = ExpertActivation::Kind;

struct Shape {
  Index tokens, width;
  MoeConfig config;
};

struct Trial {
  Trial(Device& where, const Shape& given, Index padding = 0, DType type = DType::f32, bool tuned = true)
      : device(where),
        shape(given),
        batch(where, {shape.tokens}, {}, padding),
        rig(where, batch, shape.width, shape.config, type, tuned) {}

  // Whatever the graph and the rows of padding held before is NaN.
  void run(std::vector<float> x = {}) {
    const Index count = shape.tokens * shape.width;
    x = x.empty() ? random_values(RandomKey(1), count) : x;
    std::vector<float> dy = random_values(RandomKey(2), count);
    x.resize(batch.jagged().tokens * shape.width, NAN);
    dy.resize(x.size(), NAN);
    rig.graph().poison_buffers();
    write_tensor(device, rig.x(), x);
    write_tensor(device, rig.dy(), dy);
    rig.run();
    rig.mixtures().end_step();
    figures = rig.mixtures().tallies().front().take();
  }

  // The input is then the logits.
  void route_by_input() {
    std::vector<float> identity(shape.width * shape.width);
    for (Index i = 0; i < shape.width; ++i) {
      identity[i * shape.width + i] = 1;
    }
    ParameterStore& store = rig.graph().parameters();
    store.assign(*std::ranges::find(store.all(), "moe.router.weight", &Parameter::name), identity);
  }

  std::vector<float> result(std::size_t number) { return read_tensor(device, rig.results()[number]); }
  std::vector<double> loads() const { return {figures.begin() + RouterTally::kFirstExpert, figures.end()}; }

  Device& device;
  Shape shape;
  JaggedBatch batch;
  MoeRig rig;
  std::vector<double> figures;
};

MoeConfig config_of(GateRule gate, Index hidden = 5, Kind activation = Kind::swiglu, Index shared = 0) {
  return {{.gate = gate, .aux_weight = 0.5F, .z_weight = 0.1F}, hidden, activation, shared};
}

// Experts with no token, with one tile and with several runs, and widths that end within a tile or a pack.
std::vector<Shape> tile_shapes() {
  return {{1, 128, config_of({4, 2}, 128)},
          {700, 50, config_of({5, 2}, 75, Kind::swiglu, 1)},
          {300, 139, config_of({3, 1}, 130, Kind::relu)},
          {1100, 136, config_of({3, 2}, 136, Kind::swiglu, 2)},
          {600, 264, config_of({2, 1}, 328, Kind::silu)},
          {150, 128, config_of({40, 3}, 264, Kind::relu)}};
}

using Mixture = DeviceTest;

TEST_P(Mixture, TunedKernelsMatchTheReference) {
  const DType type = device().is_cuda() ? DType::bf16 : DType::f32;
  for (const Shape& shape : tile_shapes()) {
    SCOPED_TRACE(shape.tokens);
    Trial tuned(device(), shape, 9, type);
    Trial reference(device(), shape, 9, type, false);
    tuned.run();
    reference.run();
    ASSERT_EQ(tuned.loads(), reference.loads());
    for (std::size_t result = 0; result < tuned.rig.results().size(); ++result) {
      // A ReLU's slope jumps where rounding moves its input across 0.
      const double rounding = shape.config.activation == Kind::relu ? 0.1 : 0.02;
      EXPECT_TRUE(
          is_close(tuned.result(result), reference.result(result), type == DType::bf16 ? rounding : 1e-4))
          << result;
    }
  }
}

TEST_P(Mixture, AStepRepeatsBitForBit) {
  Trial trial(device(), tile_shapes()[3], 0, device().is_cuda() ? DType::bf16 : DType::f32);
  trial.run();
  std::vector<std::vector<float>> first;
  for (std::size_t result = 0; result < 4; ++result) {
    first.push_back(trial.result(result));
  }
  trial.run();
  for (std::size_t result = 0; result < first.size(); ++result) {
    EXPECT_EQ(trial.result(result), first[result]) << result;
  }
}

TEST_P(Mixture, PaddingThatHoldsNanChangesNoLossCountOrGradient) {
  Shape shape{37, 6, config_of({4, 2}, 5, Kind::swiglu, 1)};
  shape.config.router.capacity.factor = 0.8;
  Trial plain(device(), shape);
  Trial padded(device(), shape, 27);
  plain.run();
  padded.run();
  EXPECT_GT(plain.figures[RouterTally::kDropped], 0);
  for (std::size_t figure = 0; figure < plain.figures.size(); ++figure) {
    EXPECT_NEAR(padded.figures[figure], plain.figures[figure], 1e-5) << figure;
  }
  for (std::size_t result = 0; result < plain.rig.results().size(); ++result) {
    std::vector<float> want = plain.result(result);
    want.resize(padded.result(result).size(), 0);
    EXPECT_TRUE(is_close(padded.result(result), want, 1e-5)) << result;
  }
}

TEST_P(Mixture, TheAuxLossIgnoresTheCapacityAndRisesWithSkew) {
  const auto aux_loss = [](double capacity_factor, const std::vector<float>& logits) {
    Shape shape{4, 2, config_of({2, 1})};
    shape.config.router.capacity.factor = capacity_factor;
    Trial trial(device(), shape);
    trial.route_by_input();
    trial.run(logits);
    return trial.figures[RouterTally::kAuxLoss];
  };
  for (const double capacity_factor : {0.0, 0.5, 1.0, 4.0}) {
    EXPECT_NEAR(aux_loss(capacity_factor, {30, 0, 30, 0, 0, 30, 0, 30}), 1, 1e-6);
    EXPECT_NEAR(aux_loss(capacity_factor, {30, 0, 30, 0, 30, 0, 0, 30}), 1.25, 1e-6);
    EXPECT_NEAR(aux_loss(capacity_factor, {30, 0, 30, 0, 30, 0, 30, 0}), 2, 1e-6);
  }
}

// Perfect balance would give 1, and probabilities that vanish with the scores 0.
TEST_P(Mixture, SigmoidProbabilitiesSumToOneWhenAllScoresVanish) {
  Trial trial(device(),
              {3, 4, config_of({.experts = 4, .top_k = 1, .is_sigmoid = true, .renormalizes = true})});
  trial.route_by_input();
  trial.run(std::vector<float>(12, -100));
  EXPECT_NEAR(trial.figures[RouterTally::kAuxLoss], 1, 1e-6);
  EXPECT_GT(largest_magnitude(trial.result(0)), 0);
  EXPECT_TRUE(std::ranges::all_of(trial.result(1), [](float slope) { return std::isfinite(slope); }));
}

TEST_P(Mixture, TiesGoToTheLowerExpertAndTheLowerGroup) {
  const auto loads = [](GateRule gate, const std::vector<float>& logits) {
    Trial trial(device(), {1, 6, config_of(gate)});
    trial.route_by_input();
    trial.run(logits);
    return trial.loads();
  };
  EXPECT_THAT(loads({6, 2}, {0, 1, 1, 0, 1, 1}), ElementsAre(0, 1, 1, 0, 0, 0));
  EXPECT_THAT(loads({.experts = 6, .top_k = 2, .one_per_group = true}, {0, 1, 1, 2, 2, 2}),
              ElementsAre(0, 1, 0, 1, 0, 0));
  EXPECT_THAT(loads({.experts = 6, .top_k = 2, .groups = 3}, {0, 0, 1, 0, 0, 1}),
              ElementsAre(0, 0, 1, 1, 0, 0));
}

TEST_P(Mixture, FirstChoicesComeBeforeSecondOnesInTheQueue) {
  Shape shape{3, 2, config_of({2, 2})};
  Trial dropless(device(), shape);
  shape.config.router.capacity.factor = 0.6;  // Two of three.
  Trial limited(device(), shape);
  for (Trial* trial : {&dropless, &limited}) {
    trial->route_by_input();
    trial->run({1, 0.5F, 0.5F, 1, 1, 0.25F});
  }
  EXPECT_EQ(limited.figures[RouterTally::kDropped], 2);
  const std::vector<float> all = dropless.result(0);
  const std::vector<float> some = limited.result(0);
  EXPECT_FLOAT_EQ(some[0], all[0]);
  for (const std::size_t token : {1, 2}) {
    EXPECT_NE(some[2 * token], all[2 * token]);
    EXPECT_NE(some[2 * token], 0);
  }
}

TEST(MixtureCapacity, IsNotRoundedUpPastAWholeNumber) {
  EXPECT_EQ(CapacityRule{1.1}.of({10, 1}, 100), 11);
  EXPECT_EQ(CapacityRule{1.1}.of({10, 1}, 101), 12);
}

TEST_P(Mixture, TheBiasMovesAgainstTheLoadByItsRate) {
  Shape shape{6, 3, config_of({3, 1})};
  shape.config.router.bias_rate = 0.25F;
  Trial trial(device(), shape);
  trial.route_by_input();
  trial.run({9, 0, 0, 9, 0, 0, 9, 0, 0, 0, 9, 0, 0, 9, 0, 0, 0, 9});
  const ParameterStore& store = trial.rig.graph().statistics();
  EXPECT_THAT(read_tensor(device(), store.all().front().within(store.values())),
              ElementsAre(-0.25F, 0, 0.25F));
}

TEST_P(Mixture, AnExpertThatLosesItsTokensHasNoStaleGradient) {
  for (const Index width : {2, 128}) {
    Trial trial(device(), {1, width, config_of({static_cast<std::int32_t>(width), 1}, 128)}, 0,
                device().is_cuda() ? DType::bf16 : DType::f32);
    trial.route_by_input();
    std::vector<float> logits(width, 1);
    const auto of_first_expert = [&](std::size_t result) {
      return read_tensor(device(), trial.rig.results()[result].slice(0, 2));
    };
    trial.run(logits);
    EXPECT_GT(largest_magnitude(of_first_expert(2)), 0);
    logits.back() = 2;
    trial.run(logits);
    EXPECT_THAT(of_first_expert(2), Each(0));
    EXPECT_THAT(of_first_expert(3), Each(0));
  }
}

SHOAL_ON_EACH_DEVICE(Mixture);

}  // namespace
}  // namespace shoal::testing
