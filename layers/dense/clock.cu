#include "shoal/framework/launch.h"
#include "shoal/layers/dense/clock.h"

namespace shoal {
namespace {

constexpr Index kMostCycles = 8;

struct Cycle {
  std::int64_t span = 1;    // Seconds.
  std::int64_t period = 1;  // Spans.
};
using Cycles = std::array<Cycle, kMostCycles>;

struct ReadClock {
  const std::int64_t* times;
  Cycles cycles;
  Tensor y;

  SHOAL_HOST_DEVICE void operator()(Index r, Index number) const {
    const Cycle cycle = cycles[number];
    const std::int64_t length = cycle.span * cycle.period;
    // The second remainder is for times before 1970.
    const std::int64_t place = (times[r] % length + length) % length / cycle.span;
    const float angle = 6.2831853F * static_cast<float>(place) / static_cast<float>(cycle.period);
    y.set(r, 2 * number, cosf(angle));
    y.set(r, 2 * number + 1, sinf(angle));
  }
};

class Clock final : public Layer {
 public:
  Clock(Setup& setup, const Cycles& cycles, Index count)
      : cycles_(cycles), field_(setup.input_info(0).field) {
    setup.expect_inputs(1);
    setup.require(setup.input_is(0, Field::Kind::times), "input '{}' must be a column of times",
                  setup.input_name(0));
    setup.output(2 * count);
  }

  void forward(const Pass& pass) override {
    const Tensor y = pass.output();
    for_each(pass.device(), y.rows, y.cols / 2, ReadClock{pass.batch().fields[field_], cycles_, y});
  }

  void backward(const Pass& /*pass*/) override {}

 private:
  Cycles cycles_;
  int field_;
};

}  // namespace

Value make_clock(LayerSpec& spec) {
  constexpr Index kMost = Index{1} << 30;
  const std::vector<Index> spans =
      spec.options.integers("spans", std::vector<Index>{3600, 86'400}, {1, kMost});
  const std::vector<Index> periods = spec.options.integers("periods", std::vector<Index>{24, 7}, {2, kMost});
  require(!spans.empty() && count_of(spans) <= kMostCycles, "{}: expected 1 to {} spans",
          spec.options.where("spans"), kMostCycles);
  require(periods.size() == spans.size(), "{}: expected a period for each of the {} spans, got {}",
          spec.options.where("periods"), spans.size(), periods.size());
  Cycles cycles;
  for (std::size_t i = 0; i < spans.size(); ++i) {
    cycles[i] = {spans[i], periods[i]};
  }
  return spec.add<Clock>(cycles, count_of(spans));
}

}  // namespace shoal
