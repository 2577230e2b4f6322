// The production operators against vectors from TorchEasyRec's and Meta's code.
#include <numeric>

#include "golden/vectors.h"
#include "shoal/layers/sequence/positions.h"
#include "support/attention_trial.h"
#include "support/numbers.h"

namespace shoal::testing {
namespace {

JaggedBatch batch_of(Device& device, const Vectors& vectors) {
  std::vector<Index> lengths = vectors.integers("offsets");
  std::adjacent_difference(lengths.begin(), lengths.end(), lengths.begin());
  lengths.erase(lengths.begin());
  return {device, lengths,
          vectors.has("num_targets") ? vectors.integers("num_targets") : std::vector<Index>()};
}

std::int32_t whole(const Vectors& vectors, const char* name) {
  return static_cast<std::int32_t>(vectors.number(name));
}

void expect_close(Device& device, const Tensor& got, const Vectors& vectors, const std::string& name,
                  double tolerance) {
  EXPECT_TRUE(is_close(read_tensor(device, got), vectors.floats(name), tolerance)) << name;
}

void expect_positions(Device& device, const Vectors& vectors, bool tuned) {
  constexpr double kTolerance = 1e-5;
  StridedTensors tensors(device, DType::f32, 0);
  const auto given = [&](const std::string& name) {
    return tensors.make(vectors.shape(name)[0], vectors.shape(name)[1], vectors.floats(name));
  };
  const auto zeros_like = [&](const Tensor& other) {
    return tensors.make(other.rows, other.cols, std::vector<float>(other.rows * other.cols));
  };
  const auto optional_times = [&](const std::string& name) {
    return Array<std::int64_t>(device, vectors.has(name) ? vectors.integers(name) : std::vector<Index>());
  };
  const JaggedBatch batch = batch_of(device, vectors);
  const Array<std::int64_t> times = optional_times("timestamps");
  const Array<std::int64_t> query_times = optional_times("query_time");
  PositionRule rule{whole(vectors, "interleave_targets") != 0, times.data(), query_times.data()};
  PositionTables tables{given("pos")};
  if (vectors.has("ts")) {
    tables.times = given("ts");
    rule.contextual = whole(vectors, "max_contextual_seq_len");
    rule.has_log_buckets = whole(vectors, "log_buckets") != 0;
    rule.increment = static_cast<float>(vectors.number("increment"));
  }
  const auto alpha = static_cast<float>(vectors.number("alpha"));
  const Tensor dy = given("d_y");
  const Tensor result = zeros_like(dy);
  Positions positions(device, tuned);
  positions.add(batch.jagged(), rule, tables, alpha, given("x"), result);
  expect_close(device, result, vectors, "y", kTolerance);
  const PositionTables gradients{zeros_like(tables.positions), zeros_like(tables.times)};
  positions.backward(alpha, dy, {result}, gradients);
  expect_close(device, result, vectors, "d_x", kTolerance);
  expect_close(device, gradients.positions, vectors, "d_pos", kTolerance);
  if (vectors.has("ts")) {
    expect_close(device, gradients.times, vectors, "d_ts", kTolerance);
  }
}

void expect_attention(Device& device, const Vectors& vectors, bool tuned) {
  const MaskRule rule{whole(vectors, "causal") != 0, whole(vectors, "max_attn_len"),
                      whole(vectors, "contextual_seq_len"), whole(vectors, "min_full_attn_seq_len")};
  const AttentionTrial trial{vectors.shape("q")[1],
                             vectors.shape("q")[2],
                             vectors.shape("v")[2],
                             {static_cast<float>(vectors.number("alpha")),
                              static_cast<float>(1 / vectors.number("max_seq_len")), rule},
                             vectors.floats("q"),
                             vectors.floats("k"),
                             vectors.floats("v"),
                             vectors.floats("d_y")};
  const JaggedBatch batch = batch_of(device, vectors);
  const auto expect_in = [&](DType type, double tolerance) {
    const auto results = trial.run(device, batch.jagged(), tuned, type);
    const std::array names{"y", "d_q", "d_k", "d_v"};
    for (std::size_t i = 0; i < names.size(); ++i) {
      EXPECT_TRUE(is_close(results[i], vectors.floats(names[i]), tolerance)) << names[i];
    }
  };
  expect_in(DType::f32, 2e-5);
  if (device.is_cuda()) {
    expect_in(DType::bf16, 2e-2);
  }
}

// Ours is "l0.in_norm.weight", and the file's is "l0_in_norm_w".
std::string name_in_file(std::string parameter) {
  parameter.resize(parameter.rfind('.') + 2);
  std::ranges::replace(parameter, '.', '_');
  return parameter;
}

void expect_stu(Device& device, const Vectors& vectors, bool tuned, bool recomputes) {
  constexpr double kTolerance = 1e-4;
  const StuConfig config{
      .heads = whole(vectors, "num_heads"),
      .key_width = whole(vectors, "attention_dim"),
      .value_width = whole(vectors, "hidden_dim"),
      .alpha = static_cast<float>(vectors.number("alpha")),
      .max_length = whole(vectors, "max_seq_len"),
      .mask = {.window = whole(vectors, "max_attn_len"), .contextual = whole(vectors, "contextual_seq_len")},
      .is_target_aware = whole(vectors, "target_aware") != 0,
      .has_group_norm = whole(vectors, "group_norm") != 0,
      .dropout_rate = static_cast<float>(vectors.number("dropout")),
      .recomputes = recomputes};
  const JaggedBatch batch = batch_of(device, vectors);
  const Index blocks = whole(vectors, "num_layers");
  StuStack stack(device, batch, vectors.shape("x")[1], blocks, config, DType::f32, tuned);
  stack.graph().poison_buffers();
  ParameterStore& store = stack.graph().parameters();
  for (const Parameter& parameter : store.all()) {
    store.assign(parameter, vectors.floats(name_in_file(parameter.name)));
  }
  StridedTensors masks(device, DType::f32, 0);
  for (Index block = 0; block < blocks && vectors.has("l0_keep"); ++block) {
    const std::string name = fmt::format("l{}_keep", block);
    stack.graph().record_draws(
        fmt::format("l{}.dropout", block),
        masks.make(vectors.shape(name)[0], vectors.shape(name)[1], vectors.floats(name)));
  }
  write_tensor(device, stack.x(), vectors.floats("x"));
  write_tensor(device, stack.dy(), vectors.floats("d_y"));
  stack.run();
  expect_close(device, stack.y(), vectors, "y", kTolerance);
  expect_close(device, stack.dx(), vectors, "d_x", kTolerance);
  for (const Parameter& parameter : store.all()) {
    expect_close(device, parameter.within(store.gradients()), vectors, "d_" + name_in_file(parameter.name),
                 kTolerance);
  }
}

using SequenceVectors = GoldenTest;

TEST_P(SequenceVectors, Positions) {
  for (const char* file : {"position.h5", "timestamp_position.h5"}) {
    for_each_case(file,
                  [](const Vectors& vectors, bool tuned) { expect_positions(device(), vectors, tuned); });
  }
}

TEST_P(SequenceVectors, Attention) {
  for_each_case("hstu_attention.h5",
                [](const Vectors& vectors, bool tuned) { expect_attention(device(), vectors, tuned); });
}

TEST_P(SequenceVectors, Stu) {
  for_each_case("stu_layer.h5", [](const Vectors& vectors, bool tuned) {
    expect_stu(device(), vectors, tuned, false);
    expect_stu(device(), vectors, tuned, true);
  });
}

SHOAL_ON_EACH_DEVICE(SequenceVectors);

}  // namespace
}  // namespace shoal::testing
