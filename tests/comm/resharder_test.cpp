#include "shoal/comm/resharder.h"

#include <fmt/format.h>
#include <gmock/gmock.h>

#include <set>

#include "comm/thread_ranks.h"
#include "shoal/comm/lists.h"
#include "support/devices.h"
#include "support/numbers.h"
#include "support/pieces.h"
#include "support/refusal.h"

namespace shoal::testing {
namespace {

using ::testing::HasSubstr;

constexpr float kEarlierGradient = 3;

struct Trial {
  RandomKey key;
  Shape shape;
  Distribution from;
  Distribution to;
  Distribution gradient;  // Of the result, as it arrives.
  bool has_gaps = false;
  bool accumulates = false;
  DType type = DType::f32;

  bool has_backward() const {
    return reduce_type_of(from) == ReduceType::sum || reduce_type_of(from) == ReduceType::avg;
  }

  std::string to_string() const {
    return fmt::format("[{}]\nfrom {}\nto {}\ngradient {}", fmt::join(shape, ","), from.to_string(),
                       to.to_string(), gradient.to_string());
  }
};

struct Outcome {
  Pieces forward;
  Pieces backward;
};

ProcessMesh random_mesh_within(RandomKey key, int ranks) {
  Shape shape;
  for (Index axis = key.below(0, 3), left = ranks; axis >= 0; --axis) {
    // The larger of two draws, so that most axes have several ranks.
    const Index most = std::min<Index>(left, 4);
    shape.push_back(1 + std::max(key.with("one").below(axis, most), key.with("other").below(axis, most)));
    left /= shape.back();
  }
  std::rotate(shape.begin(), shape.begin() + key.below(1, count_of(shape)), shape.end());
  std::vector<int> ids(ranks);
  std::iota(ids.begin(), ids.end(), 0);
  std::ranges::sort(ids, {}, [&](int id) { return key.with("order").bits64(id); });
  ids.resize(element_count(shape));
  return mesh_of(shape, ids);
}

// One mesh twice, a mesh and a slice of it, two of one shape, or any two.
std::pair<ProcessMesh, ProcessMesh> random_meshes(RandomKey key, int ranks) {
  const ProcessMesh mesh = random_mesh_within(key.with("first"), ranks);
  const std::vector<ProcessMesh> slices = mesh.sub_meshes(static_cast<int>(key.below(1, mesh.ndim())));
  const ProcessMesh& slice = slices[key.below(2, count_of(slices))];
  std::vector<int> shifted = mesh.process_ids();
  for (int& id : shifted) {
    id = (id + 1) % ranks;
  }
  switch (key.below(0, 8)) {
    case 0:
      return {mesh, slice};
    case 1:
      return {slice, mesh};
    case 2:
      return {mesh, mesh_of(mesh.shape(), shifted)};
    case 3:
      return {mesh, random_mesh_within(key.with("second"), ranks)};
    default:
      return {mesh, mesh};
  }
}

Trial random_trial(RandomKey key, int ranks) {
  const auto dims = static_cast<int>(key.below(0, 5));
  Shape shape;
  for (int dim = 0; dim < dims; ++dim) {
    shape.push_back(key.with("empty").below(dim, 16) == 0 ? 0 : 1 + key.with("extent").below(dim, 12 / dims));
  }
  const auto [source, target] = random_meshes(key.with("meshes"), ranks);
  const auto any_type = [&](Index draw) {
    return key.below(draw, 2) == 0 ? ReduceType::sum : static_cast<ReduceType>(key.below(draw + 1, 7));
  };
  return {key,
          shape,
          random_distribution(key.with("from"), source, dims, any_type(1)),
          random_distribution(key.with("to"), target, dims, any_type(3)),
          random_distribution(key.with("gradient"), target, dims, ReduceType::sum),
          dims <= 2 && key.below(5, 2) == 0,
          key.below(6, 2) == 0};
}

// Full of NaN, or absent on a rank outside the mesh.
Tensor make_piece(Device& device, Array<std::byte>& memory, const Trial& trial,
                  const Distribution& distribution, int rank) {
  if (!distribution.mesh().contains(rank)) {
    return {};
  }
  Shape local = distribution.local_shape(trial.shape, rank);
  local.insert(local.begin(), 1);
  const Index cols = std::exchange(local.back(), 1);
  Tensor piece{nullptr, element_count(local), cols, trial.has_gaps ? padded(cols) : cols, trial.type};
  piece.data = memory.resize(piece.bytes());
  device.fill(piece.data, 0xff, piece.bytes());
  return piece;
}

std::vector<float> run_plan(Device& device, Resharder& resharder, int rank, const Trial& trial,
                            const ReshardPlan& plan, RandomKey key, bool accumulates) {
  Array<std::byte> from_memory(device);
  Array<std::byte> to_memory(device);
  const Tensor from = make_piece(device, from_memory, trial, plan.from, rank);
  const Tensor to = make_piece(device, to_memory, trial, plan.to, rank);
  const auto is_held = [](const Tensor& piece) {
    return piece.rows * piece.cols > 0;
  };
  const std::vector<float> given =
      is_held(from) ? random_piece(key, plan.from, trial.shape, rank) : std::vector<float>();
  if (is_held(from)) {
    write_tensor(device, from, given);
  }
  if (accumulates && is_held(to)) {
    write_tensor(device, to, std::vector<float>(to.rows * to.cols, kEarlierGradient));
  }
  resharder.run(plan, trial.shape, from, {to, accumulates});
  if (is_held(from)) {
    EXPECT_EQ(read_tensor(device, from), given) << "the source has changed";
  }
  if (is_held(to)) {
    const std::vector<float> gaps = read_tensor(device, to.columns(to.cols, to.stride - to.cols));
    EXPECT_THAT(gaps, ::testing::Each(::testing::IsNan())) << "a gap was written";
  }
  std::vector<float> result = is_held(to) ? read_tensor(device, to) : std::vector<float>();
  for (float& value : result) {
    value -= accumulates ? kEarlierGradient : 0;
  }
  return result;
}

std::vector<float> run_forward(Device& device, Resharder& resharder, int rank, const Trial& trial) {
  return run_plan(device, resharder, rank, trial, plan_reshard(trial.from, trial.to), trial.key.with("x"),
                  false);
}

std::vector<float> run_backward(Device& device, Resharder& resharder, int rank, const Trial& trial) {
  if (!trial.has_backward()) {
    return {};
  }
  return run_plan(device, resharder, rank, trial, plan_reshard_backward(trial.from, trial.gradient),
                  trial.key.with("dy"), trial.accumulates);
}

// <reshard(x), dy> = <x, dx>, where x is the pieces and a replica counts once. As a reshard is linear, this
// is its finite difference in the direction of x.
void check_adjoint(const Trial& trial, const Pieces& x, const std::vector<double>& y, const Pieces& dx,
                   double tolerance) {
  const std::vector<double> dy =
      gather(trial.gradient, trial.shape, random_pieces(trial.key.with("dy"), trial.gradient, trial.shape));
  double replicas = 1;
  double terms = 1;
  for (int axis = 0; axis < trial.from.mesh().ndim(); ++axis) {
    const Placement placement = trial.from.placements()[axis];
    const auto extent = static_cast<double>(trial.from.mesh().shape()[axis]);
    replicas *= placement.is_replicate() ? extent : 1;
    terms *= placement == Placement::partial(ReduceType::avg) ? extent : 1;
  }
  double through_pieces = 0;
  double magnitude = 1;
  for (const auto& [rank, piece] : x) {
    std::vector<double> want = block_of(dy, trial.from, trial.shape, rank);
    for (double& value : want) {
      value /= terms;
    }
    const double limit = tolerance * (kEarlierGradient + largest_magnitude(want));
    ASSERT_THAT(dx.at(rank), ::testing::Pointwise(::testing::DoubleNear(limit), want));
    for (std::size_t i = 0; i < piece.size(); ++i) {
      through_pieces += piece[i] * dx.at(rank)[i] / replicas;
      magnitude += std::abs(piece[i]) * (kEarlierGradient + std::abs(dx.at(rank)[i])) / replicas;
    }
  }
  EXPECT_NEAR(through_pieces, std::inner_product(y.begin(), y.end(), dy.begin(), 0.0), tolerance * magnitude);
}

void check(const Trial& trial, const Outcome& outcome) {
  SCOPED_TRACE(trial.to_string());
  // Only an average rounds.
  const double rounding = trial.type == DType::bf16 ? 0x1p-7 : 1e-6;
  const double tolerance = reduce_type_of(trial.from) == ReduceType::avg ? rounding : 0;
  const Pieces x = random_pieces(trial.key.with("x"), trial.from, trial.shape);
  const std::vector<double> y = gather(trial.to, trial.shape, outcome.forward);
  EXPECT_THAT(
      y, ::testing::Pointwise(::testing::DoubleNear(10 * tolerance), gather(trial.from, trial.shape, x)));
  if (trial.has_backward()) {
    check_adjoint(trial, x, y, outcome.backward, tolerance + 1e-12);
  }
}

void check_on_threads(const std::vector<Trial>& trials, int ranks) {
  std::vector<Outcome> outcomes(trials.size());
  std::vector<std::unique_ptr<Device>> devices;
  for (int rank = 0; rank < ranks; ++rank) {
    devices.push_back(make_cpu_device(1));
    for (Outcome& outcome : outcomes) {
      outcome.forward[rank] = outcome.backward[rank] = {};
    }
  }
  on_thread_ranks(ranks, [&](ThreadRank& communicator) {
    const int rank = communicator.rank();
    Resharder resharder(*devices[rank], communicator);
    for (std::size_t i = 0; i < trials.size(); ++i) {
      const Trial& trial = trials[i];
      const Index sent_before = communicator.sent_bytes();
      outcomes[i].forward.at(rank) = run_forward(*devices[rank], resharder, rank, trial);
      EXPECT_EQ(communicator.sent_bytes() - sent_before,
                size_of(trial.type) * reshard_traffic(plan_reshard(trial.from, trial.to), trial.shape, rank));
      outcomes[i].backward.at(rank) = run_backward(*devices[rank], resharder, rank, trial);
    }
  });
  for (std::size_t i = 0; i < trials.size() && !::testing::Test::HasFailure(); ++i) {
    check(trials[i], outcomes[i]);
  }
}

TEST(Resharder, TakesEveryPairOfLayoutsOfAnUnevenMatrix) {
  const std::array kinds{kReplicate, kRows, kColumns, kSum};
  for (const ProcessMesh& mesh : {mesh_of({2, 2}), mesh_of({2, 3}, {4, 1, 5, 0, 3, 2})}) {
    const auto layout = [&](int number) {
      return Distribution(mesh, {kinds[number / 4], kinds[number % 4]}, 2);
    };
    std::vector<Trial> trials;
    for (int from = 0; from < 16; ++from) {
      for (int to = 0; to < 16; ++to) {
        trials.push_back({RandomKey(trials.size()), {5, 7}, layout(from), layout(to), layout(to), true});
      }
    }
    check_on_threads(trials, mesh.size());
  }
}

TEST(Resharder, KeepsTheValueOnLargeMeshesAndItsBackwardIsItsAdjoint) {
  constexpr int kRanks = 18;
  std::vector<Trial> trials;
  std::set<ReshardStep::Kind> kinds;
  for (int seed = 0; seed < 1500; ++seed) {
    trials.push_back(random_trial(RandomKey(seed), kRanks));
    for (const ReshardStep& step : plan_reshard(trials.back().from, trials.back().to).steps) {
      kinds.insert(step.kind);
    }
  }
  EXPECT_EQ(kinds.size(), static_cast<std::size_t>(ReshardStep::Kind::from_sub_mesh) + 1);
  check_on_threads(trials, kRanks);
}

TEST(Resharder, RefusesPiecesAndMeshesThatDoNotFit) {
  const std::unique_ptr<Device> device = make_cpu_device(1);
  const std::unique_ptr<Communicator> alone = make_solo_communicator();
  Resharder resharder(*device, *alone);
  const RandomMatrix x(*device, RandomKey(1), 2, 3);
  const auto run = [&](const ProcessMesh& mesh, const Shape& shape, DType result_type = DType::f32) {
    const Distribution whole = Distribution::replicated(mesh, static_cast<int>(shape.size()));
    Tensor to = x.tensor;
    to.type = result_type;
    return refusal([&] { resharder.run(plan_reshard(whole, whole), shape, x.tensor, {to}); });
  };
  EXPECT_THAT(run(mesh_of({2}), {2, 3}), HasSubstr("the mesh has rank 1, but the job's ranks end at 0"));
  EXPECT_THAT(run(mesh_of({1}), {3, 2}), HasSubstr("rank 0 holds [3,2] of a tensor of shape [3,2], but has"));
  EXPECT_THAT(run(mesh_of({1}), {1, 2, 3}), HasSubstr("gaps in its piece"));
  EXPECT_THAT(run(mesh_of({1}), {2, 3}, DType::bf16), HasSubstr("cannot change a tensor's type"));
}

using DistributedResharder = DeviceTest;

Pieces from_every_rank(Communicator& ranks, const std::vector<float>& mine) {
  const std::vector<std::span<const float>> outgoing(ranks.size(), mine);
  Pieces pieces;
  for (std::vector<float>& piece : exchange_lists(ranks, outgoing)) {
    pieces.emplace(pieces.size(), std::move(piece));
  }
  return pieces;
}

TEST_P(DistributedResharder, KeepsTheValueAndItsBackwardIsItsAdjoint) {
  Resharder resharder(device(), group().device());
  const int rank = group().rank();
  for (int seed = 0; seed < 400; ++seed) {
    Trial trial = random_trial(RandomKey(seed).with("launched"), group().size());
    trial.type = device().is_cuda() && seed % 2 == 1 ? DType::bf16 : DType::f32;
    check(trial, {from_every_rank(group().host(), run_forward(device(), resharder, rank, trial)),
                  from_every_rank(group().host(), run_backward(device(), resharder, rank, trial))});
  }
}

TEST_P(DistributedResharder, ARepeatedReshardAllocatesNothing) {
  Resharder resharder(device(), group().device());
  const ProcessMesh mesh = mesh_of({group().size()});
  const ReshardPlan plan = plan_reshard({mesh, {Placement::partial()}, 2}, Distribution::replicated(mesh, 2));
  const Shape shape{9, 5};
  const RandomMatrix term(device(), RandomKey(1), 9, 5);
  const RandomMatrix sum(device(), RandomKey(2), 9, 5);
  resharder.run(plan, shape, term.tensor, {sum.tensor});
  const std::pair memory(device().live_bytes(), device().layout_version());
  resharder.run(plan, shape, term.tensor, {sum.tensor});
  EXPECT_EQ(std::pair(device().live_bytes(), device().layout_version()), memory);
  std::vector<float> want = term.values;
  for (float& value : want) {
    value *= static_cast<float>(group().size());
  }
  EXPECT_TRUE(is_close(read_tensor(device(), sum.tensor), want, 1e-6));
}

TEST_P(DistributedResharder, ASumIsRoundedOnce) {
  Resharder resharder(device(), group().device());
  const DType type = device().is_cuda() ? DType::bf16 : DType::f32;
  const ProcessMesh mesh = mesh_of({group().size()});
  const RandomMatrix term(device(), RandomKey(1), 1, 1, type);
  const RandomMatrix sum(device(), RandomKey(2), 1, 1, type);
  // In bf16, 256 + 1 is 256.
  write_tensor(device(), term.tensor, {group().rank() == 0 ? 256.0F : 1.0F});
  resharder.run(plan_reshard({mesh, {Placement::partial()}, 0}, Distribution::replicated(mesh, 0)), {},
                term.tensor, {sum.tensor});
  const auto exact = static_cast<float>(255 + group().size());
  EXPECT_EQ(read_tensor(device(), sum.tensor).front(),
            type == DType::bf16 ? from_bf16(to_bf16(exact)) : exact);
}

SHOAL_ON_EACH_DEVICE(DistributedResharder);

}  // namespace
}  // namespace shoal::testing
