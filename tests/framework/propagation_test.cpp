#include "shoal/framework/propagation.h"

#include <fmt/format.h>
#include <gmock/gmock.h>

#include "framework/random_mesh.h"
#include "shoal/framework/reshard_plan.h"
#include "support/pieces.h"
#include "support/refusal.h"

namespace shoal::testing {
namespace {

using ::testing::HasSubstr;
using Linearity = Signature::Linearity;

Signature matmul() {
  return {{"mk", "kn"}, {"mn"}};
}

Signature elementwise(Linearity linearity) {
  return {.operands = {"rc", "rc"}, .results = {"rc"}, .linearity = linearity};
}

const Distribution& tensor(const OperationDistribution::Entry& entry) {
  return std::get<Distribution>(entry);
}

// On one axis, as in "operands -> results; gradients". A is an average, and P another partial.
std::string on_one_axis(const Signature& signature, const std::vector<Placement>& given) {
  std::vector<Distribution> operands;
  for (const Placement placement : given) {
    const auto dims = static_cast<int>(signature.operands[operands.size()].size());
    operands.emplace_back(mesh_of({2}), std::vector{placement}, dims);
  }
  const auto word = [](const Distribution& distribution) {
    const Placement placement = distribution.placements().front();
    if (placement == kAverage) {
      return std::string("A");
    }
    return placement.is_shard() ? fmt::format("S{}", placement.dim) : placement.is_partial() ? "P" : "R";
  };
  const Propagation found = propagate(signature, operands);
  std::string text;
  for (const auto& operand : found.operation.operands()) {
    text += word(tensor(operand)) + " ";
  }
  text += "-> " + word(tensor(found.operation.results().front())) + ";";
  for (const Distribution& gradient : found.gradients) {
    text += " " + word(gradient);
  }
  return text;
}

TEST(Propagation, OfAMatrixProduct) {
  EXPECT_EQ(on_one_axis(matmul(), {kRows, kReplicate}), "S0 R -> S0; S0 P");
  EXPECT_EQ(on_one_axis(matmul(), {kReplicate, kColumns}), "R S1 -> S1; P S1");
  EXPECT_EQ(on_one_axis(matmul(), {kColumns, kRows}), "S1 S0 -> P; S1 S0");
  EXPECT_EQ(on_one_axis(matmul(), {kColumns, kReplicate}), "S1 S0 -> P; S1 S0");
  EXPECT_EQ(on_one_axis(matmul(), {kRows, kColumns}), "S0 R -> S0; S0 P");
  EXPECT_EQ(on_one_axis(matmul(), {kSum, kReplicate}), "R R -> R; R R");
}

TEST(Propagation, AnAddendOfAPartialResultGetsTheWholeGradient) {
  const Signature linear{.operands = {"mk", "kn", "n"}, .results = {"mn"}, .addends = {2}};
  EXPECT_EQ(on_one_axis(linear, {kColumns, kRows, kReplicate}), "S1 S0 R -> P; S1 S0 R");
  EXPECT_EQ(on_one_axis(linear, {kRows, kReplicate, kReplicate}), "S0 R R -> S0; S0 P P");
  EXPECT_EQ(on_one_axis(linear, {kReplicate, kColumns, kReplicate}), "R S1 S0 -> S1; P S1 S0");
}

TEST(Propagation, PartialsPassOnlyThroughWhatIsLinearInThem) {
  EXPECT_EQ(on_one_axis(elementwise(Linearity::in_all), {kSum, kSum}), "P P -> P; R R");
  EXPECT_EQ(on_one_axis(elementwise(Linearity::in_all), {kSum, kReplicate}), "R R -> R; R R");
  EXPECT_EQ(on_one_axis(elementwise(Linearity::in_all), {kSum, kAverage}), "R R -> R; R R");
  EXPECT_EQ(on_one_axis(elementwise(Linearity::in_all), {kMax, kMax}), "R R -> R; R R");
  EXPECT_EQ(on_one_axis(elementwise(Linearity::in_all), {kSum, kRows}), "S0 S0 -> S0; S0 S0");
  EXPECT_EQ(on_one_axis(elementwise(Linearity::in_each), {kReplicate, kAverage}), "R A -> A; P P");
  EXPECT_EQ(on_one_axis(elementwise(Linearity::in_each), {kSum, kSum}), "R R -> R; R R");
  EXPECT_EQ(on_one_axis(elementwise(Linearity::in_first), {kSum, kReplicate}), "P R -> P; R P");
  EXPECT_EQ(on_one_axis(elementwise(Linearity::in_first), {kReplicate, kSum}), "R R -> R; R R");
  EXPECT_EQ(on_one_axis(elementwise(Linearity::none), {kSum, kSum}), "R R -> R; R R");
}

TEST(Propagation, AProductOfASumAndAnAverageReducesTheLaterOne) {
  const std::vector<Distribution> factors{{mesh_of({2, 2}), {kSum, kReplicate}, 2},
                                          {mesh_of({2, 2}), {kReplicate, kAverage}, 2}};
  const OperationDistribution product = propagate(elementwise(Linearity::in_each), factors).operation;
  EXPECT_EQ(tensor(product.operands().back()), Distribution::replicated(mesh_of({2, 2}), 2));
  EXPECT_EQ(tensor(product.results().front()), factors.front());
}

TEST(Propagation, ALabelThatLosesOneOfItsAxesBecomesWhole) {
  const std::vector<Distribution> factors{{mesh_of({2, 2}), {kRows, kReplicate}, 2},
                                          {mesh_of({2, 2}), {kColumns, kColumns}, 2}};
  EXPECT_EQ(tensor(propagate(matmul(), factors).operation.operands().back()),
            Distribution::replicated(mesh_of({2, 2}), 2));
}

TEST(Propagation, RefusesSignaturesThatPiecesCannotFollow) {
  const std::vector<Distribution> x{{mesh_of({2}), {kColumns}, 2}};
  const Signature mean{.operands = {"rc"}, .results = {"r"}, .reduction = ReduceType::avg};
  EXPECT_THAT(refusal([&] { propagate(mean, x); }), HasSubstr("divide by the whole count"));
  EXPECT_THAT(refusal([&] { propagate({{"ii"}, {"i"}}, x); }), HasSubstr("'ii' name two dims alike"));
}

TEST(Propagation, BroadcastAndNormalisedDimsStayWhole) {
  const Signature bias{{"rc", "1c"}, {"rc"}};
  EXPECT_EQ(on_one_axis(bias, {kRows, kReplicate}), "S0 R -> S0; S0 P");
  EXPECT_EQ(on_one_axis(bias, {kReplicate, kRows}), "R R -> R; R R");
  const Signature norm{{"rc", "c"}, {"rc"}, "c"};
  EXPECT_EQ(on_one_axis(norm, {kRows, kReplicate}), "S0 R -> S0; S0 P");
  EXPECT_EQ(on_one_axis(norm, {kColumns, kRows}), "R R -> R; R R");
}

TEST(Propagation, AReductionOfASplitDimIsPartialInItsOwnWay) {
  const std::vector<Distribution> x{{mesh_of({2, 2}), {kRows, kColumns}, 2}};
  const Signature row_maxima{.operands = {"rc"}, .results = {"r1"}, .reduction = ReduceType::max};
  EXPECT_EQ(tensor(propagate(row_maxima, x).operation.results().front()).placements(),
            (std::vector{kRows, kMax}));
}

TEST(Propagation, RefusesOperandsThatDisagree) {
  const auto refusal_of = [](const std::vector<Distribution>& operands) {
    return refusal([&] { propagate(matmul(), operands); });
  };
  const Distribution x(mesh_of({2, 2}), {kColumns, kReplicate}, 2);
  EXPECT_THAT(refusal_of({x, {mesh_of({2, 2}), {kReplicate, kRows}, 2}}),
              HasSubstr("operand 1 splits 'k' along the axes [1], and an earlier one along [0]"));
  EXPECT_THAT(refusal_of({x, Distribution::replicated(mesh_of({4}), 2)}), HasSubstr("different meshes"));
  EXPECT_THAT(refusal_of({x, Distribution::replicated(x.mesh(), 3)}), HasSubstr("operand 1 has 3 dims"));
  EXPECT_THAT(refusal_of({x}), HasSubstr("an operation of 2 operands cannot take 1"));
}

struct Labelled {
  std::string labels;
  Shape shape;
  std::vector<double> values;
};

// The sum of a * b over the labels that the result lacks.
std::vector<double> einsum(const Labelled& a, const Labelled& b, const Labelled& result) {
  std::map<char, Index> extents;
  for (const Labelled* x : {&a, &b, &result}) {
    for (std::size_t dim = 0; dim < x->shape.size(); ++dim) {
      EXPECT_EQ(extents.try_emplace(x->labels[dim], x->shape[dim]).first->second, x->shape[dim]);
    }
  }
  Index combinations = 1;
  for (const auto& [label, extent] : extents) {
    combinations *= extent;
  }
  std::vector<double> sums(element_count(result.shape));
  for (Index combination = 0; combination < combinations; ++combination) {
    std::map<char, Index> at;
    Index rest = combination;
    for (const auto& [label, extent] : extents) {
      at[label] = std::exchange(rest, rest / extent) % extent;
    }
    const auto place = [&](const Labelled& x) {
      Index offset = 0;
      for (const char label : x.labels) {
        offset = offset * extents[label] + at[label];
      }
      return offset;
    };
    sums.at(place(result)) += a.values.at(place(a)) * b.values.at(place(b));
  }
  return sums;
}

struct Spread {
  std::string labels;
  Shape shape;
  Distribution distribution;
  Pieces pieces;

  Labelled whole() const { return {labels, shape, gather(distribution, shape, pieces)}; }

  Labelled piece(int rank) const {
    return {labels, distribution.local_shape(shape, rank), {pieces.at(rank).begin(), pieces.at(rank).end()}};
  }
};

void expect_pieces_give_the_whole(const Spread& a, const Spread& b, Spread result) {
  for (const int rank : result.distribution.mesh().process_ids()) {
    const Labelled local{result.labels, result.distribution.local_shape(result.shape, rank)};
    const std::vector<double> sums = einsum(a.piece(rank), b.piece(rank), local);
    result.pieces[rank].assign(sums.begin(), sums.end());
  }
  const std::vector<double> want = einsum(a.whole(), b.whole(), {result.labels, result.shape});
  EXPECT_THAT(result.whole().values, ::testing::Pointwise(::testing::DoubleNear(1e-9), want));
}

TEST(Propagation, LocalProductsAndTheirGradientsMakeUpTheWholeOnes) {
  const std::vector<Signature> signatures{
      matmul(),
      {{"bmk", "nk"}, {"bmn"}},
      {{"mk", "mk"}, {"m"}},
      {.operands = {"mn", "n"}, .results = {"mn"}, .linearity = Linearity::in_each}};
  Index accepted = 0;
  for (int seed = 0; seed < 300 && !HasFailure(); ++seed) {
    const RandomKey key(seed);
    const Signature& signature = signatures[seed % signatures.size()];
    const ProcessMesh mesh = random_mesh(key.with("mesh"));
    const ReduceType type = key.below(7, 2) == 0 ? ReduceType::sum : ReduceType::avg;
    std::vector<Distribution> given;
    for (const std::string& labels : signature.operands) {
      given.push_back(
          random_distribution(key.with(count_of(given)), mesh, static_cast<int>(labels.size()), type));
    }
    if (refusal([&] { propagate(signature, given); }).starts_with("operand 1 splits")) {
      continue;
    }
    ++accepted;
    const Propagation found = propagate(signature, given);
    SCOPED_TRACE(found.operation.to_string());
    const auto spread = [&](const std::string& labels, const Distribution& distribution, Index number) {
      Shape shape;
      for (const char label : labels) {
        shape.push_back(1 + key.with("extent").below(label, 4));
      }
      return Spread{labels, shape, distribution, random_pieces(key.with(number), distribution, shape)};
    };
    const Spread a = spread(signature.operands[0], tensor(found.operation.operands()[0]), 0);
    const Spread b = spread(signature.operands[1], tensor(found.operation.operands()[1]), 1);
    const Distribution& y = tensor(found.operation.results().front());
    // The terms of a sum or an average all get the same gradient.
    std::vector<Placement> alike = y.placements();
    std::ranges::replace_if(alike, &Placement::is_partial, kReplicate);
    Spread dy = spread(signature.results.front(), {mesh, alike, y.tensor_rank()}, 2);
    dy.distribution = plan_reshard_backward(y, dy.distribution).to;
    expect_pieces_give_the_whole(a, b, {dy.labels, dy.shape, y});
    expect_pieces_give_the_whole(dy, b, {a.labels, a.shape, found.gradients[0]});
    expect_pieces_give_the_whole(dy, a, {b.labels, b.shape, found.gradients[1]});
  }
  EXPECT_GT(accepted, 200);
}

TEST(OperationDistribution, PrintsEachKindOfEntry) {
  const Distribution x(mesh_of({2}), {kRows}, 1);
  const std::string text = x.to_string();
  EXPECT_EQ(OperationDistribution(x.mesh(), {x, x}, {x}).to_string(),
            fmt::format("{{mesh:{{shape:[2],process_ids:[0,1]}},operand(0):{{{0}}},operand(1):{{{0}}},"
                        "result(0):{{{0}}},chunk_id:-1}}",
                        text));
  EXPECT_EQ(OperationDistribution(x.mesh(), {{}}, {std::vector{x, x}}, 1).to_string(),
            fmt::format("{{mesh:{{shape:[2],process_ids:[0,1]}},operand(0):{{null}},"
                        "result(0):{{[{{{0}}},{{{0}}}]}},chunk_id:1}}",
                        text));
}

TEST(OperationDistribution, ItsTensorsLieWithinItsMesh) {
  const Distribution x(mesh_of({2}, {3, 1}), {kRows}, 1);
  EXPECT_EQ(OperationDistribution(mesh_of({2, 2}), {x}, {}).operands().size(), 1);
  EXPECT_THAT(refusal([&] { OperationDistribution(mesh_of({3}), {{}, std::vector{x}}, {}); }),
              HasSubstr("operand 1 lies on rank 3, which is not in the operation's mesh"));
  EXPECT_THAT(refusal([&] { OperationDistribution(x.mesh(), {}, {}, -2); }),
              HasSubstr("at least -1, found -2"));
}

}  // namespace
}  // namespace shoal::testing
