#include "shoal/engine/checking/layer_check.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "shoal/engine/checking/gradient_check.h"
#include "shoal/engine/own_layers.h"
#include "shoal/engine/reference/layer_reference.h"

namespace shoal {
namespace {

using Faults = std::vector<std::string>;
using Conditions = LoneLayer::Conditions;
using Outcome = LoneLayer::Outcome;

constexpr double kFp32Tolerance = 1e-4;
constexpr double kBf16Tolerance = 0.1;

// Finite differences take two passes for each element, and their noise grows with the rows.
const std::vector<Index> kFewRows{5, 1, 9, 2};
// More than a GPU's block or a CPU thread takes.
const std::vector<Index> kManyRows{5, 1, 70, 2, 33, 97};

std::string place_in(const NamedMatrix& matrix, Index element) {
  return fmt::format("row {}, column {}", element / matrix.cols, element % matrix.cols);
}

bool is_finite(float value) {
  return std::isfinite(value);
}

bool is_zero(float value) {
  return value == 0;
}

bool is_within(const NamedMatrix& matrix, double bound) {
  return std::ranges::all_of(matrix.values, [bound](float value) { return std::abs(value) < bound; });
}

void expect_all(const NamedMatrix& matrix, bool (*is_right)(float), std::string_view right, Faults& faults) {
  const auto wrong = std::ranges::find_if_not(matrix.values, is_right);
  if (wrong != matrix.values.end()) {
    faults.push_back(fmt::format("{} must be {}, but is {:.4g} at {}", matrix.name, right, *wrong,
                                 place_in(matrix, wrong - matrix.values.begin())));
  }
}

void expect_close(const NamedMatrix& got, const NamedMatrix& want, double tolerance, Faults& faults) {
  if (!std::ranges::all_of(got.values, is_finite)) {
    expect_all(got, is_finite, "finite", faults);
    return;
  }
  // A gradient that is zero in exact arithmetic is all rounding noise.
  const bool is_noise = is_within(want, kFp32Tolerance / 10) && is_within(got, 10 * tolerance);
  const double distance = relative_distance(got.values, want.values);
  if (distance <= tolerance || is_noise) {
    return;
  }
  Index worst = 0;
  for (Index i = 0; i < count_of(got.values); ++i) {
    if (std::abs(got.values[i] - want.values[i]) > std::abs(got.values[worst] - want.values[worst])) {
      worst = i;
    }
  }
  faults.push_back(fmt::format("{} is off by {:.3g}%; at {} it is {:.4g}, not {:.4g}", got.name,
                               100 * distance, place_in(got, worst), got.values[worst], want.values[worst]));
}

void add_lines(std::string_view title, const Faults& faults, LayerCheck& check) {
  check.passed = check.passed && faults.empty();
  check.report += fmt::format("  {:8} {}\n", faults.empty() ? "ok" : "WRONG", title);
  for (const std::string& fault : faults) {
    check.report += fmt::format("  {:8}   {}\n", "", fault);
  }
}

class PassChecker {
 public:
  PassChecker(const AddLayer& add_layer, const LayerExample& example)
      : add_layer_(add_layer), example_(example), cpu_(make_cpu_device(2)) {}

  LayerCheck check_all() {
    // All others compare with this run.
    if (!check("the passes run, and write all of the output and the gradients",
               [&](Faults& faults) { run_plainly(faults); })) {
      return check_;
    }
    check("gradients match finite differences", [&](Faults& faults) { compare_slopes(faults); });
    check("gradients of inputs are added to where other layers read them too",
          [&](Faults& faults) { compare(*cpu_, {.lengths = kManyRows, .shares_inputs = true}, faults); });
    check("micro-batches add up to the whole batch",
          [&](Faults& faults) { compare(*cpu_, {.lengths = kManyRows, .micro_batches = 3}, faults); });
    check("rows of padding change nothing",
          [&](Faults& faults) { compare(*cpu_, {.lengths = kManyRows, .pads = true}, faults); });
    check("a batch with no rows gives no gradient", [&](Faults& faults) { run_without_rows(*cpu_, faults); });
    check_on_gpu();
    return check_;
  }

 private:
  bool check(std::string_view title, const std::function<void(Faults&)>& find_faults) {
    Faults faults;
    try {
      find_faults(faults);
    } catch (const std::exception& error) {
      faults.emplace_back(error.what());
    }
    add_lines(title, faults, check_);
    return faults.empty();
  }

  Outcome run(Device& device, const Conditions& conditions) const {
    return LoneLayer(device, add_layer_, example_, conditions).run();
  }

  void run_plainly(Faults& faults) {
    plain_ = run(*cpu_, {kManyRows});
    expect_all(plain_.output, is_finite, "finite", faults);
    for (const NamedMatrix& gradient : plain_.gradients) {
      expect_all(gradient, is_finite, "finite", faults);
    }
    if (!faults.empty()) {
      faults.emplace_back(
          "buffers start as NaN here: is one not written, or added to where it is to be set?");
    }
  }

  void compare_slopes(Faults& faults) const {
    constexpr SlopeRule kRule{.elements = 512, .allows_kinks = true};
    LoneLayer layer(*cpu_, add_layer_, example_, {kFewRows});
    const std::vector<NamedMatrix> variables = layer.variables();
    const std::vector<NamedMatrix> gradients = layer.run().gradients;
    for (Index i = 0; i < count_of(variables); ++i) {
      const auto loss_at = [&](const std::vector<float>& values) {
        layer.assign(i, values);
        return layer.run().loss;
      };
      const auto wrong = find_wrong_slopes(variables[i].values, gradients[i].values, loss_at, kRule);
      if (!wrong.empty()) {
        faults.push_back(fmt::format(
            "{} is wrong in {} of {} elements; at {} it is {:.4g}, but the slope is {:.4g}",
            gradients[i].name, wrong.size(), std::min(kRule.elements, count_of(variables[i].values)),
            place_in(variables[i], wrong.front().element), wrong.front().gradient, wrong.front().slope));
      }
    }
  }

  // How far each gradient moves in fp32 when the variables move as much as bf16 rounds them. That is next to
  // nothing for a smooth layer, but it takes some values across a kink, which changes their gradients wholly.
  std::vector<double> shifts_by_rounding() const {
    constexpr Index kTrials = 8;
    constexpr float kRounding = 1.0F / 256;
    LoneLayer layer(*cpu_, add_layer_, example_, {kManyRows});
    const std::vector<NamedMatrix> variables = layer.variables();
    std::vector<double> shifts(variables.size());
    for (Index trial = 0; trial < kTrials; ++trial) {
      for (Index i = 0; i < count_of(variables); ++i) {
        std::vector<float> moved =
            signed_uniforms(RandomKey(4).with(trial).with(i), count_of(variables[i].values));
        std::ranges::transform(variables[i].values, moved, moved.begin(),
                               [](float value, float noise) { return value * (1 + kRounding * noise); });
        layer.assign(i, moved);
      }
      const std::vector<NamedMatrix> gradients = layer.run().gradients;
      for (std::size_t i = 0; i < shifts.size(); ++i) {
        shifts[i] = std::max(shifts[i], relative_distance(gradients[i].values, plain_.gradients[i].values));
      }
    }
    return shifts;
  }

  void compare(Device& device, const Conditions& conditions, Faults& faults) const {
    const bool rounds = conditions.type == DType::bf16;
    const double tolerance = rounds ? kBf16Tolerance : kFp32Tolerance;
    const std::vector<double> shifts =
        rounds ? shifts_by_rounding() : std::vector<double>(plain_.gradients.size());
    const Outcome outcome = run(device, conditions);
    expect_close(outcome.output, plain_.output, tolerance, faults);
    for (std::size_t i = 0; i < outcome.gradients.size(); ++i) {
      expect_close(outcome.gradients[i], plain_.gradients[i], tolerance + shifts[i], faults);
    }
    expect_all(outcome.padding_output, is_finite, "finite in the padding", faults);
    for (const NamedMatrix& gradient : outcome.padding_gradients) {
      expect_all(gradient, is_zero, "zero in the padding", faults);
    }
  }

  void run_without_rows(Device& device, Faults& faults) const {
    for (const NamedMatrix& gradient : run(device, {.pads = device.is_cuda()}).gradients) {
      expect_all(gradient, is_zero, "zero", faults);
    }
  }

  void check_on_gpu() {
    if (const GpuCensus gpus = find_gpus(); gpus.count == 0) {
      check_.report += fmt::format("  {:8} the GPU matches the CPU: {}\n", "skipped", gpus.obstacle);
      return;
    }
    const std::unique_ptr<Device> gpu = make_cuda_device(0);
    check("the GPU matches the CPU in fp32", [&](Faults& faults) {
      compare(*gpu, {.lengths = kManyRows, .pads = true}, faults);
      run_without_rows(*gpu, faults);
    });
    check("the GPU matches the CPU in fp32, where it adds to gradients", [&](Faults& faults) {
      compare(*gpu, {.lengths = kManyRows, .pads = true, .micro_batches = 3, .shares_inputs = true}, faults);
    });
    check("the GPU matches the CPU in bf16", [&](Faults& faults) {
      compare(*gpu, {.lengths = kManyRows, .type = DType::bf16, .pads = true}, faults);
    });
  }

  const AddLayer& add_layer_;
  const LayerExample& example_;
  std::unique_ptr<Device> cpu_;
  Outcome plain_;
  LayerCheck check_{true};
};

}  // namespace

LayerCheck check_passes(const AddLayer& add_layer, const LayerExample& example) {
  return PassChecker(add_layer, example).check_all();
}

LayerCheck check_layer(const LayerType& type) {
  LayerCheck check{true, fmt::format("{}\n", printable(type.name))};
  Faults faults;
  try {
    require_well_formed(type);
    reference::describe_own_type(type, faults);
  } catch (const std::exception& error) {
    add_lines("the type can be registered", {error.what()}, check);
    return check;
  }
  add_lines("the keys that it reads are those that it describes", faults, check);

  const AddLayer add_layer = [&](LayerSpec& spec) {
    return add_own_layer(spec, type);
  };
  for (const LayerExample& example : type.examples) {
    const LayerCheck passes = check_passes(add_layer, example);
    check.passed = check.passed && passes.passed;
    check.report +=
        fmt::format("on inputs of width {}{}{}\n{}", fmt::join(example.input_widths, ", "),
                    example.keys.empty() ? "" : ", with ", printable(example.keys), passes.report);
  }
  return check;
}

LayerCheck check_layer(std::string_view type) {
  const std::vector<LayerType> types = own_types();
  const auto found = std::ranges::find(types, type, &LayerType::name);
  require(found != types.end(), R"(no plugin or program has registered a type "{}")", printable(type));
  return check_layer(*found);
}

}  // namespace shoal
