// The checker finds each kind of wrong layer, and nothing in right ones.
#include "shoal/engine/checking/layer_check.h"

#include <gmock/gmock.h>

#include "shoal/layers/registry.h"

namespace shoal::testing {
namespace {

using ::testing::AllOf;
using ::testing::ContainsRegex;
using ::testing::HasSubstr;
using ::testing::Not;

// y = x * w + z, on the host, with one mistake.
class Flawed final : public Layer {
 public:
  Flawed(Setup& setup, Options& keys) : flaw_(keys.text("flaw", "none")), width_(setup.input_width(0)) {
    setup.output(width_);
    if (flaw_ != "keeps no input") {
      setup.keep_input(0);
    }
    weight_ = &setup.parameter("weight", {width_}, Initializer::uniform(1));
  }

  void forward(const Pass& pass) override {
    const std::vector<float> x = read_tensor(pass.device(), pass.input(0));
    const std::vector<float> w = read_tensor(pass.device(), pass.weight(*weight_));
    std::vector<float> y = read_tensor(pass.device(), pass.input(1));
    for (std::size_t i = 0; i < y.size(); ++i) {
      const float product = x[i] * w[i % width_];
      y[i] += flaw_ == "divides by zero" ? product * x[i] / x[i] : product;
    }
    write_tensor(pass.device(), pass.output(), y);
  }

  void backward(const Pass& pass) override {
    const std::vector<float> x = read_tensor(pass.device(), pass.input(0));
    const std::vector<float> w = read_tensor(pass.device(), pass.weight(*weight_));
    const std::vector<float> dy = read_tensor(pass.device(), pass.output_grad());
    std::vector<float> dx(dy.size());
    std::vector<float> dw(width_);
    for (std::size_t i = 0; i < dy.size(); ++i) {
      dx[i] = dy[i] * w[i % width_];
      dw[i % width_] += dy[i] * x[i] * (flaw_ == "weight too steep" ? 1.03F : 1);
      const bool is_padding = i / width_ >= static_cast<std::size_t>(real_rows(pass));
      dx[i] += flaw_ == "trains padding" && is_padding ? 0.5F : 0;
    }
    if (flaw_ == "one element" && !dx.empty()) {
      dx[width_ - 1] += 0.1F;
    }
    if (flaw_ == "needs a row" && dy.empty()) {
      dw.front() = 1;
    }
    put(pass, dx, pass.grad(0));
    if (flaw_ != "forgets an input") {
      const GradTensor dz = pass.grad(1);
      put(pass, dy, {dz.tensor, (dz.accumulate && flaw_ != "always overwrites") || flaw_ == "always adds"});
    }
    put(pass, dw, {pass.gradient(*weight_), flaw_ != "overwrites the weight's"});
  }

 private:
  static Index real_rows(const Pass& pass) {
    return download(pass.device(), pass.jagged().offsets, pass.jagged().samples + 1).back();
  }

  static void put(const Pass& pass, std::vector<float> values, const GradTensor& to) {
    if (to.accumulate) {
      std::ranges::transform(values, read_tensor(pass.device(), to.tensor), values.begin(), std::plus());
    }
    write_tensor(pass.device(), to.tensor, values);
  }

  std::string flaw_;
  Index width_;
  const Parameter* weight_ = nullptr;
};

LayerType flawed_type(std::string_view flaw) {
  return {.name = "test.flawed",
          .keys = {{"flaw", "the mistake"}},
          .examples = {{{5, 5}, fmt::format("flaw = \"{}\"", flaw)}},
          .make = make_layer<Flawed>};
}

std::string failure_of(const LayerType& type) {
  const LayerCheck check = check_layer(type);
  EXPECT_FALSE(check.passed) << check.report;
  return check.report;
}

auto fails(const std::string& title, const std::string& fault) {
  return ContainsRegex("WRONG +" + title + "[^\n]*\n +" + fault);
}

TEST(LayerCheck, PassesARightLayer) {
  const LayerCheck check = check_layer(flawed_type("none"));
  EXPECT_TRUE(check.passed) << check.report;
  EXPECT_THAT(check.report,
              AllOf(ContainsRegex("ok +gradients match finite differences"), Not(HasSubstr("WRONG"))));
}

TEST(LayerCheck, NamesTheWrongGradientAndNoOther) {
  EXPECT_THAT(failure_of(flawed_type("weight too steep")),
              AllOf(fails("gradients match finite", "the gradient of parameter 'weight' is wrong in"),
                    Not(HasSubstr("of input 0"))));
  EXPECT_THAT(failure_of(flawed_type("one element")),
              fails("gradients match finite",
                    "the gradient of input 0 is wrong in 1 of 85 elements; at row 0, column 4 it is"));
}

TEST(LayerCheck, TellsOverwritingFromAdding) {
  EXPECT_THAT(failure_of(flawed_type("always overwrites")),
              AllOf(fails("gradients of inputs are added to", "the gradient of input 1 is off by"),
                    ContainsRegex("ok +gradients match finite")));
  EXPECT_THAT(failure_of(flawed_type("always adds")),
              fails("the passes run", "the gradient of input 1 must be finite"));
  EXPECT_THAT(failure_of(flawed_type("overwrites the weight's")),
              fails("micro-batches", "the gradient of parameter 'weight' is off by"));
}

TEST(LayerCheck, FindsWhatIsNotWrittenOrKept) {
  EXPECT_THAT(failure_of(flawed_type("forgets an input")),
              fails("the passes run", "the gradient of input 1 must be finite"));
  EXPECT_THAT(failure_of(flawed_type("keeps no input")), fails("the passes run", ".*which it did not keep"));
}

TEST(LayerCheck, FindsMistakesInPaddingAndInEmptyBatches) {
  EXPECT_THAT(failure_of(flawed_type("trains padding")),
              fails("rows of padding", "the gradient of input 0 must be zero in the padding"));
  EXPECT_THAT(failure_of(flawed_type("divides by zero")),
              fails("rows of padding", "the output must be finite in the padding"));
  EXPECT_THAT(failure_of(flawed_type("needs a row")),
              fails("a batch with no rows", "the gradient of parameter 'weight' must be zero"));
}

TEST(LayerCheck, ComparesTheKeysWithTheirMeanings) {
  LayerType type = flawed_type("none");
  type.keys = {{"flow", "misspelt"}};
  EXPECT_THAT(failure_of(type), AllOf(HasSubstr("flaw: it is read, but has no meaning"),
                                      HasSubstr("flow: it has a meaning, but no example reads it")));
  type.keys = {{"flaw", "the mistake", "something else"}};
  EXPECT_THAT(failure_of(type),
              HasSubstr(R"(has a default_rule, but was always seen with the default "none")"));
  type.examples.front().keys = "flow = 1";
  EXPECT_THAT(failure_of(type), HasSubstr("flow: unknown key; did you mean 'flaw'?"));
}

// With kinks, several nodes, shared buffers, sequences, and gradients that are zero.
TEST(LayerCheck, PassesShoalsOwnLayers) {
  const std::vector<std::pair<std::string, LayerExample>> cases{
      {"mlp", {{8, 3}, "dims = [9, 7, 4]\ndropout = 0.2"}},
      {"relu", {{20}}},
      {"add", {{6, 6}}},
      {"concat", {{8, 5}}},
      {"cross", {{6}, "layers = 2"}},
      {"layer_norm", {{7}, "affine = true"}},
      {"unit_norm", {{7}}},
      {"sasrec", {{6}, "heads = 2"}},
  };
  for (const auto& [type, example] : cases) {
    const AddLayer add_layer = [&type = type](LayerSpec& spec) {
      spec.options.text("type", type);
      return builtin_layers().at(type)(spec);
    };
    const LayerCheck check = check_passes(add_layer, example);
    EXPECT_TRUE(check.passed) << type << "\n" << check.report;
  }
}

}  // namespace
}  // namespace shoal::testing
