#include "shoal/optim/optimizer.h"

#include "shoal/framework/error.h"
#include "shoal/framework/segments.h"
#include "support/devices.h"
#include "support/numbers.h"

namespace shoal::testing {
namespace {

UpdateRule rule_of(std::string_view toml) {
  return read_update_rule(Options::from_text(toml, "test"));
}

TEST(Schedule, WarmsUpDecaysAndStays) {
  const std::string common =
      "learning_rate = 2\nwarmup_steps = 4\nschedule_steps = 12\nfinal_fraction = 0.1\n";
  const Schedule linear = rule_of(common + "schedule = 'linear'").schedule;
  const Schedule cosine = rule_of(common + "schedule = 'cosine'").schedule;
  EXPECT_DOUBLE_EQ(linear.at(1), 0.5);
  EXPECT_DOUBLE_EQ(linear.at(4), 2);
  EXPECT_DOUBLE_EQ(linear.at(6), 0.2 + 1.8 * 0.75);
  EXPECT_DOUBLE_EQ(cosine.at(6), 0.2 + 1.8 * (1 + std::sqrt(0.5)) / 2);
  EXPECT_DOUBLE_EQ(cosine.at(12), 0.2);
  EXPECT_DOUBLE_EQ(linear.at(1000), 0.2);
  EXPECT_DOUBLE_EQ(rule_of(common).schedule.at(1000), 2);
}

TEST(Schedule, ADecayNeedsItsEnd) {
  EXPECT_THROW(rule_of("schedule = 'cosine'"), InputError);
}

// The textbook formulas for one weight.
struct PlainWeight {
  void update(const std::string& type, double gradient, Index step) {
    const double rate = 0.1 * std::min(1.0, static_cast<double>(step) / 2);
    if (type == "adamw") {
      weight *= 1 - rate * 0.05;
    } else {
      gradient += 0.05 * weight;
    }
    first = 0.8 * first + 0.2 * gradient;
    second = 0.9 * second + 0.1 * gradient * gradient;
    const double adam =
        first / (1 - std::pow(0.8, step)) / (std::sqrt(second / (1 - std::pow(0.9, step))) + 1e-3);
    weight -= rate * (type == "sgd" ? gradient : adam);
  }

  double weight = 1;
  double first = 0;
  double second = 0;
};

class Optimizers : public DeviceTest {
 protected:
  static UpdateRule rule(const std::string& type) {
    return rule_of(
        "learning_rate = 0.1\nwarmup_steps = 2\nbetas = [0.8, 0.9]\nepsilon = 1e-3\n"
        "weight_decay = 0.05\ntype = '" +
        type + "'");
  }

  static std::vector<double> weights_of(const std::vector<PlainWeight>& plain) {
    std::vector<double> weights;
    weights.reserve(plain.size());
    for (const PlainWeight& one : plain) {
      weights.push_back(one.weight);
    }
    return weights;
  }
};

TEST_P(Optimizers, DenseRulesFollowTheirFormulas) {
  const Distribution whole = Distribution::replicated(ProcessMesh({1}, {0}, {"data"}), 2);
  for (const std::string type : {"sgd", "adam", "adamw"}) {
    ParameterStore store(device(), device().is_cuda() ? DType::bf16 : DType::f32);
    const Parameter& parameter = store.add({"w", {3, 5}, {}, whole, whole});
    store.initialize(RandomKey(1));
    store.assign(parameter, std::vector<float>(15, 1));
    DenseOptimizer optimizer(device(), rule(type), store);
    std::vector<PlainWeight> plain(15);
    for (Index step = 1; step <= 5; ++step) {
      const std::vector<float> gradients = random_values(RandomKey(step), 15);
      const Array<StepFacts> facts(device(), std::vector<StepFacts>{{step}});
      write_tensor(device(), parameter.within(store.gradients()), gradients);
      optimizer.begin_step(facts.data());
      optimizer.update({});
      for (std::size_t i = 0; i < plain.size(); ++i) {
        plain[i].update(type, gradients[i], step);
      }
    }
    EXPECT_TRUE(is_close(read_tensor(device(), parameter.within(store.values())), weights_of(plain), 1e-5))
        << type;
    EXPECT_TRUE(is_close(read_tensor(device(), store.compute_view(parameter)), weights_of(plain), 5e-3))
        << type;
  }
}

TEST_P(Optimizers, SparseRulesTouchOnlyTheirRowsAndCorrectByTheGlobalStep) {
  constexpr Index kDim = 3;
  for (const std::string type : {"sgd", "adam", "adamw"}) {
    Optimizer optimizer(device(), rule(type));
    const Array<float> weights(device(), std::vector<float>(4 * kDim, 1));
    const Array<float> state(device(), std::vector<float>(8 * kDim, 0));
    const Array<std::int32_t> live(device(), std::vector<std::int32_t>{2});
    std::vector<PlainWeight> plain(4 * kDim);
    for (Index step = 1; step <= 5; ++step) {
      // Only the first gradient has both a slot and a place among the live rows.
      const auto slot = static_cast<std::int32_t>(step % 3);
      const Array<std::int32_t> slots(device(), std::vector<std::int32_t>{slot, kNone, 3});
      const RandomMatrix gradients(device(), RandomKey(step), 3, kDim);
      const Array<StepFacts> facts(device(), std::vector<StepFacts>{{step}});
      optimizer.begin_step(facts.data());
      optimizer.update_rows({gradients.tensor, live.data(), slots.data()}, weights.data(),
                            {state.data(), state.data() + 4 * kDim}, {});
      for (Index c = 0; c < kDim; ++c) {
        plain[slot * kDim + c].update(type, gradients.at(0, c), step);
      }
    }
    EXPECT_TRUE(is_close(weights.to_host(), weights_of(plain), 1e-5)) << type;
  }
}

using DistributedClipping = DeviceTest;

TEST_P(DistributedClipping, CountsDenseGradientsOnceAndRowsOfEveryRank) {
  const Array<float> values(device(), std::vector<float>{3, 4, 100});
  const Array<std::int32_t> live(device(), std::vector<std::int32_t>{1});
  const Array<std::int32_t> slots(device(), std::vector<std::int32_t>{0, 1});
  const Array<StepFacts> facts(device(), std::vector<StepFacts>{{1}});
  const RowGradients rows{{values.data() + 1, 2, 1, 1}, live.data(), slots.data()};
  const double norm = std::sqrt(9 + 16 * group().size());
  for (const double limit : {2.0, 50.0}) {
    Clipper clipper(device(), limit);
    Optimizer optimizer(device(), rule_of("type = 'sgd'\nlearning_rate = 1"));
    const Array<float> weights(device(), std::vector<float>{0});
    optimizer.begin_step(facts.data());
    optimizer.update_rows(rows, weights.data(), {},
                          clipper.measure({values.data(), 1, 1, 1}, {&rows, 1}, group().device()));
    EXPECT_NEAR(weights.to_host().front(), -4 * std::min(1.0, limit / norm), 1e-5);
  }
}

SHOAL_ON_EACH_DEVICE(Optimizers);
SHOAL_ON_EACH_DEVICE(DistributedClipping);

}  // namespace
}  // namespace shoal::testing
