// Types that a program registers by itself.
#include "shoal/engine/own_layers.h"

#include <gmock/gmock.h>

#include "shoal/engine/checking/gradient_check.h"
#include "shoal/engine/reference/reference.h"
#include "support/models.h"
#include "support/refusal.h"

namespace shoal::testing {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;

// x W, as a `linear` without a bias.
class Project final : public Layer {
 public:
  Project(Setup& setup, Options& keys) {
    if (keys.flag("in_sequences", false)) {
      setup.works_on_sequences();
    }
    const Index width = keys.integer("dim", setup.input_width(0), {1, 99});
    weight_ = &setup.parameter("weight", {setup.input_width(0), width}, Initializer::normal(1));
    setup.output(width);
    setup.keep_input(0);
  }

  void forward(const Pass& pass) override {
    gemm(pass.device(), pass.input(0), pass.weight(*weight_), GradTensor{pass.output()});
  }

  void backward(const Pass& pass) override {
    gemm(pass.device(), pass.output_grad(), transposed(pass.weight(*weight_)), pass.grad(0));
    gemm(pass.device(), transposed(pass.input(0)), pass.output_grad(), pass.grad(*weight_));
  }

 private:
  const Parameter* weight_ = nullptr;
};

struct Mute final : Layer {
  Mute(Setup& /*setup*/, Options& /*keys*/) {}

  void forward(const Pass& /*pass*/) override {}
  void backward(const Pass& /*pass*/) override {}
};

LayerType project_type(std::string name = "test.project") {
  return {
      .name = std::move(name),
      .summary = "x W.",
      .inputs = "x",
      .keys = {{"dim", "of the output", "the input's"}, {"in_sequences", "whether it asks for sequences"}},
      .examples = {{{4}}, {{6}}},
      .make = make_layer<Project>};
}

std::string body(std::string_view keys) {
  return fmt::format(R"({{name = "body", {}}})", keys);
}

using OwnLayers = DeviceTest;

// In bf16, the logit that the second one takes is in fp32.
TEST_P(OwnLayers, GiveTheGradientsOfTheirLikeInAJob) {
  register_layer(project_type());
  const std::string logit = R"({name = "one", type = "linear", inputs = ["items"], dim = 1},)";
  for (const std::string input : {"numbers", "one"}) {
    const auto gradient_with = [&](std::string_view type) {
      const std::string layers = fmt::format(R"({}{{name = "wide", inputs = ["{}"], dim = 6, {}}},)",
                                             input == "one" ? logit : "", input, type) +
                                 body(R"(type = "multiply", inputs = ["wide", "items"])");
      SmallModel model(solo_context(GetParam()), small_row_job(layers, 6, {"train.precision=bf16"}), 13, 11);
      scramble_parameters(model.store());
      model.find_gradients();
      return model.gradient(*std::ranges::find(model.store().all(), "wide.weight", &Parameter::name));
    };
    EXPECT_TRUE(is_close(gradient_with(R"(type = "test.project")"),
                         gradient_with(R"(type = "linear", bias = false)"), device().is_cuda() ? 0.05 : 1e-5))
        << input;
  }
}

SHOAL_ON_EACH_DEVICE(OwnLayers);

TEST(OwnLayerTypes, AreRefusedWhereTheyDoNotFit) {
  register_layer(project_type());
  const auto refusal_of = [](std::string_view keys) {
    return refusal([&] { SmallModel(solo_context("cpu"), small_row_job(body(keys), 6), 13, 11); });
  };
  EXPECT_THAT(refusal_of(R"(type = "test.project", inputs = ["items"], in_sequences = true)"),
              HasSubstr(R"(needs data.kind = "events")"));
  EXPECT_THAT(refusal_of(R"(type = "test.project", inputs = ["id"])"), HasSubstr("vectors are needed here"));
  EXPECT_THAT(refusal_of(R"(type = "test.project", inputs = ["items"], dim = 100)"),
              HasSubstr("from 1 to 99"));
  EXPECT_THAT(check_layer({.name = "test.mute", .examples = {{{3}}}, .make = make_layer<Mute>}).report,
              HasSubstr("did not call Setup::output"));
}

TEST(OwnLayerTypes, NeedANameOfTheirOwn) {
  register_layer(project_type());
  LayerType other = project_type();
  other.make = make_layer<Mute>;
  EXPECT_THAT(refusal([&] { register_layer(other); }),
              HasSubstr(R"("test.project" is taken by this program)"));
  for (const char* name : {"linear", "sampled_softmax", "linear_relu"}) {
    EXPECT_THAT(refusal([&] { register_layer(project_type(name)); }), HasSubstr("is taken by Shoal"));
  }
  EXPECT_THAT(refusal([&] { register_layer(project_type("a \"b\"")); }), HasSubstr("must consist of"));
}

TEST(OwnLayerTypes, ComeAllOrNone) {
  LayerType with_table = project_type("test.second");
  with_table.keys.push_back({"table", "an export would look for it"});
  EXPECT_THAT(refusal([&] { add_own_types({project_type("test.first"), with_table}, "a test"); }),
              HasSubstr("cannot have a key 'table'"));
  EXPECT_FALSE(with_own_types({}).contains("test.first"));
}

TEST(OwnLayerTypes, AreInTheReferenceWithWhatTheirCodeReads) {
  register_layer(project_type());
  EXPECT_THAT(layer_reference(ReferenceFormat::text, "test.project"),
              AllOf(HasSubstr("dim: integer, 1 to 99; default: the input's"), HasSubstr("Parameters: weight"),
                    HasSubstr("in_sequences: boolean; default: false"), Not(HasSubstr("Only for"))));
  EXPECT_TRUE(check_layer("test.project").passed);

  LayerType without_rule = project_type();
  without_rule.keys.front().default_rule.clear();
  EXPECT_THAT(check_layer(without_rule).report, HasSubstr("dim: its default varies (4, 6)"));
}

}  // namespace
}  // namespace shoal::testing
