#include "shoal/optim/optimizer.h"

#include "shoal/framework/error.h"
#include "shoal/optim/row_update.h"
#include "support/devices.h"
#include "support/numbers.h"
#include "support/plain_rule.h"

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

TEST(UpdateRule, ReadsTheKeysOfEachType) {
  EXPECT_EQ(rule_of("type = 'sgd'\nmomentum = 0.5").momentum, 0.5);
  EXPECT_EQ(rule_of("type = 'adagrad'").kind, UpdateRule::Kind::adagrad);
  EXPECT_EQ(rule_of("type = 'rowwise_adagrad'").kind, UpdateRule::Kind::rowwise_adagrad);
  const UpdateRule ftrl = rule_of("type = 'ftrl'\nftrl_beta = 2\nl1 = 3\nl2 = 4");
  EXPECT_EQ(ftrl.kind, UpdateRule::Kind::ftrl);
  EXPECT_EQ((std::vector{ftrl.beta, ftrl.l1, ftrl.l2}), (std::vector<double>{2, 3, 4}));
  EXPECT_THROW(rule_of("momentum = 1"), InputError);
}

TEST(UpdateRule, OnlyTheOldestTypesInheritTheDecayOfAdamW) {
  const auto inherited = [](const std::string& parent, const std::string& type) {
    const UpdateRule rule = rule_of("weight_decay = 0.1\ntype = '" + parent + "'");
    return read_update_rule(Options::from_text("type = '" + type + "'", "test"), &rule).weight_decay;
  };
  EXPECT_EQ(inherited("adamw", "rowwise_adagrad"), 0);
  EXPECT_EQ(inherited("adamw", "ftrl"), 0);
  EXPECT_EQ(inherited("adamw", "sgd"), 0.1);
  EXPECT_EQ(inherited("adam", "adagrad"), 0.1);
}

std::vector<double> row_of(const std::vector<float>& values, Index row, Index width) {
  return {values.begin() + row * width, values.begin() + (row + 1) * width};
}

std::vector<UpdateRule> rules_with_and_without_decay() {
  std::vector<UpdateRule> rules = every_rule(0);
  for (const UpdateRule& rule : every_rule(0.05)) {
    rules.push_back(rule);
  }
  return rules;
}

std::string describe(const UpdateRule& rule) {
  return fmt::format("kind {}, momentum {}, decay {}", static_cast<int>(rule.kind), rule.momentum,
                     rule.weight_decay);
}

// A matrix, and a vector, which is one row.
struct DenseModel {
  DenseModel(Device& where, const UpdateRule& rule)
      : device(where), store(where, where.is_cuda() ? DType::bf16 : DType::f32) {
    store.add({"matrix", {3, 5}});
    store.add({"vector", {37}});
    store.initialize(RandomKey(1));
    for (const Parameter& parameter : store.all()) {
      store.assign(parameter, draw(RandomKey(2), parameter));
    }
    optimizer = std::make_unique<DenseOptimizer>(device, rule, store, store.layouts().front());
  }

  static std::vector<float> draw(RandomKey key, const Parameter& parameter) {
    return random_values(key.with(parameter.name), parameter.rows() * parameter.cols());
  }

  void take_step(Index step, const ClipFactor& clip = {}) {
    for (const Parameter& parameter : store.all()) {
      write_tensor(device, parameter.within(store.gradients()), draw(RandomKey(3).with(step), parameter));
    }
    const Array<StepFacts> facts(device, std::vector<StepFacts>{{step}});
    optimizer->begin_step(facts.data());
    optimizer->update(clip);
    device.synchronize();
  }

  std::vector<float> values(const Parameter& parameter) {
    return read_tensor(device, parameter.within(store.values()));
  }

  Device& device;
  ParameterStore store;
  std::unique_ptr<DenseOptimizer> optimizer;
};

using DenseOptimizers = DeviceTest;

TEST_P(DenseOptimizers, FollowTheirFormulas) {
  constexpr Index kSteps = 5;
  const Array<double> squared_norm(device(), std::vector<double>{16});
  for (const UpdateRule& rule : rules_with_and_without_decay()) {
    SCOPED_TRACE(describe(rule));
    DenseModel model(device(), rule);
    // The last step's gradients are halved.
    for (Index step = 1; step <= kSteps; ++step) {
      model.take_step(step, step == kSteps ? ClipFactor{squared_norm.data(), 2} : ClipFactor{});
    }
    for (const Parameter& parameter : model.store.all()) {
      const Index width = parameter.shape.back();
      const std::vector<float> values = model.values(parameter);
      const std::vector<float> rounded = read_tensor(device(), model.store.compute_view(parameter));
      for (Index r = 0; r < count_of(values) / width; ++r) {
        PlainRow plain = fresh_row(rule, row_of(DenseModel::draw(RandomKey(2), parameter), r, width));
        for (Index step = 1; step <= kSteps; ++step) {
          std::vector<double> gradient =
              row_of(DenseModel::draw(RandomKey(3).with(step), parameter), r, width);
          for (double& value : gradient) {
            value *= step == kSteps ? 0.5 : 1;
          }
          apply_plainly(rule, step, gradient, plain);
        }
        EXPECT_TRUE(is_close(row_of(values, r, width), plain.weights, 1e-5)) << parameter.name;
        EXPECT_TRUE(is_close(row_of(rounded, r, width), plain.weights, 5e-3)) << parameter.name;
        std::size_t index = 0;
        for (auto& [name, want] : plain.state) {
          want.resize(width, double{want.front()});
          const std::vector<float> got = model.optimizer->read_state(index++, parameter);
          EXPECT_TRUE(is_close(row_of(got, r, width), want, 1e-5)) << parameter.name << " " << name;
        }
      }
    }
  }
}

TEST_P(DenseOptimizers, FtrlAtARateOfZeroChangesNothing) {
  UpdateRule rule = every_rule(0.05).back();
  rule.schedule = {0.1, 0, Schedule::Decay::linear, 2, 0};
  DenseModel model(device(), rule);
  const auto everything = [&] {
    const Parameter& parameter = model.store.all().front();
    return std::vector{model.values(parameter), model.optimizer->read_state(0, parameter),
                       model.optimizer->read_state(1, parameter)};
  };
  model.take_step(1);
  const auto before = everything();
  model.take_step(2);
  EXPECT_EQ(everything(), before);
}

// Four rows in the host's memory. The tests of the tables run the same update on each device.
struct SparseRows {
  static constexpr Index kDim = 3;

  explicit SparseRows(const UpdateRule& update_rule)
      : rule(update_rule),
        weights(random_values(RandomKey(4), 4 * kDim)),
        states(2, std::vector<float>(4 * rule.state_width(kDim))) {}

  void update(Index step, Index row, const std::vector<float>& gradient) {
    const StepCoefficients coefficients = rule.coefficients(step);
    const RowArrays arrays{Rows::packed(weights.data(), kDim, DType::f32), states[0].data(), states[1].data(),
                           static_cast<std::int32_t>(rule.state_width(kDim))};
    const RowUpdate update{Updater(rule), &coefficients, arrays, nullptr, RandomKey(0)};
    update(0, row, gradient.data(), 1, Lanes{});
  }

  UpdateRule rule;
  std::vector<float> weights;
  std::vector<std::vector<float>> states;
};

TEST(SparseOptimizers, TouchOnlyTheirRowsAndCorrectByTheGlobalStep) {
  constexpr Index kDim = SparseRows::kDim;
  for (const UpdateRule& rule : rules_with_and_without_decay()) {
    SCOPED_TRACE(describe(rule));
    SparseRows rows(rule);
    std::vector<PlainRow> plain;
    plain.reserve(4);
    for (Index r = 0; r < 4; ++r) {
      plain.push_back(fresh_row(rule, row_of(rows.weights, r, kDim)));
    }
    for (Index step = 1; step <= 8; ++step) {
      const std::vector<float> gradient = random_values(RandomKey(step), kDim);
      rows.update(step, step % 3, gradient);
      apply_plainly(rule, step, row_of(gradient, 0, kDim), plain[step % 3]);
    }
    for (Index r = 0; r < 4; ++r) {
      EXPECT_TRUE(is_close(row_of(rows.weights, r, kDim), plain[r].weights, 1e-5));
      std::size_t index = 0;
      for (const auto& [name, want] : plain[r].state) {
        EXPECT_TRUE(is_close(row_of(rows.states[index++], r, count_of(want)), want, 1e-5)) << name;
      }
    }
  }
}

TEST(SparseOptimizers, FtrlAtARateOfZeroChangesNothing) {
  UpdateRule rule = every_rule(0).back();
  rule.schedule = {0};
  SparseRows rows(rule);
  const SparseRows before = rows;
  rows.update(1, 2, {1, 0, -3});
  EXPECT_EQ(rows.weights, before.weights);
  EXPECT_EQ(rows.states, before.states);
}

using DistributedClipping = DeviceTest;

TEST_P(DistributedClipping, CountsDenseGradientsAndLiveRowsOfEveryRank) {
  const Array<float> values(device(), std::vector<float>{3, 4, 100});
  const Array<std::int32_t> live(device(), std::vector<std::int32_t>{1});
  const RowGradients rows{{values.data() + 1, 2, 1, 1}, live.data()};
  const double norm = std::sqrt((9 + 16) * group().size());
  for (const double limit : {2.0, 50.0}) {
    Clipper clipper(device(), limit);
    ClipFactor factor =
        clipper.measure(std::array{Tensor{values.data(), 1, 1, 1}}, {&rows, 1}, group().device());
    const std::vector<double> squared_norm = download(device(), factor.squared_norm, 1);
    factor.squared_norm = squared_norm.data();
    EXPECT_NEAR(factor(), std::min(1.0, limit / norm), 1e-6);
  }
}

SHOAL_ON_EACH_DEVICE(DenseOptimizers);
SHOAL_ON_EACH_DEVICE(DistributedClipping);

}  // namespace
}  // namespace shoal::testing
