// The aux loss against vectors from Paddle's formula.
#include "shoal/layers/moe/aux_loss.h"

#include "golden/vectors.h"
#include "shoal/framework/tensor_buffer.h"

namespace shoal::testing {
namespace {

void expect_each_close(const std::vector<float>& got, const Vectors& vectors, const std::string& name) {
  const std::vector<double> want = vectors.doubles(name);
  ASSERT_EQ(got.size(), want.size()) << name;
  for (std::size_t i = 0; i < want.size(); ++i) {
    ASSERT_NEAR(got[i], want[i], 1e-5 * std::abs(want[i]) + 1e-12) << name << ", element " << i;
  }
}

void expect_aux_loss(Device& device, const Vectors& vectors) {
  const std::vector<Index> shape = vectors.shape("gate_prob");
  TensorBuffer probabilities(device);
  write_tensor(device, probabilities.resize(shape[0], shape[1]), vectors.floats("gate_prob"));
  const Array<std::int64_t> assignments(device, vectors.integers("dispatch_mask"));
  AuxLossInputs inputs{.probabilities = probabilities.view(),
                       .assignments = assignments.data(),
                       .assignments_shape = vectors.shape("dispatch_mask"),
                       .experts = static_cast<Index>(vectors.number("num_experts")),
                       .top_k = static_cast<Index>(vectors.number("moe_k")),
                       .has_groups = vectors.number("use_group") != 0,
                       .least_tokens = static_cast<float>(vectors.number("clip_min"))};
  Array<float> token_mask(device);
  if (vectors.has("tokens_mask")) {
    token_mask.assign(vectors.floats("tokens_mask"));
    inputs.token_mask.emplace(token_mask.data(), token_mask.size());
  }
  Array<std::uint8_t> dispatched(device);
  if (vectors.has("dispatch_tokens_mask")) {
    const std::vector<Index> mask = vectors.integers("dispatch_tokens_mask");
    dispatched.assign(std::vector<std::uint8_t>(mask.begin(), mask.end()));
    inputs.dispatch_token_mask.emplace(dispatched.data(), dispatched.size());
  }

  AuxLoss loss(device);
  loss.count(inputs);
  loss.evaluate(inputs.probabilities);
  TensorBuffer gradient(device);
  loss.backward(static_cast<float>(vectors.number("grad_l_aux")), {gradient.resize(shape[0], shape[1])});

  const AuxLoss::Results results = download(device, loss.results(), 1).front();
  expect_each_close({results.loss}, vectors, "l_aux");
  expect_each_close({results.tokens}, vectors, "seqlen_float");
  expect_each_close(download(device, loss.fractions(), shape[1]), vectors, "ce");
  expect_each_close(read_tensor(device, gradient.view()), vectors, "grad_gate_prob");
}

using GoldenAuxLoss = GoldenTest;

TEST_P(GoldenAuxLoss, MatchesEveryCase) {
  for_each_case("aux_loss.h5",
                [](const Vectors& vectors, bool /*tuned*/) { expect_aux_loss(device(), vectors); });
}

SHOAL_ON_EACH_DEVICE(GoldenAuxLoss);

}  // namespace
}  // namespace shoal::testing
