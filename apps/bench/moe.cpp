#include "shoal/bench/moe.h"

#include <numeric>

#include "shoal/bench/operators.h"
#include "shoal/bench/sequence_rig.h"

namespace shoal {
namespace {

constexpr Index kWidth = 512;
constexpr Index kHidden = 1024;
constexpr std::int32_t kExperts = 16;
constexpr std::int32_t kTopK = 2;

MoeConfig config_for(ExpertLoad load) {
  return {.router = {.gate = {.experts = kExperts, .top_k = kTopK, .renormalizes = true},
                     .aux_weight = 1e-2F,
                     .bias_rate = load == ExpertLoad::skewed ? 1e-3F : 0},
          .hidden = kHidden};
}

class MoeWork {
 public:
  MoeWork(Device& device, Index tokens, ExpertLoad load, bool tuned)
      : batch_(device, {tokens}), rig_(device, batch_, kWidth, config_for(load), type_for(device), tuned) {
    fill_randomly(device, rig_.x(), RandomKey(1));
    fill_randomly(device, rig_.dy(), RandomKey(2));
    if (load == ExpertLoad::skewed) {
      std::vector<float> bias(kExperts);
      bias.front() = 1;  // No score is above it.
      rig_.graph().statistics().assign(rig_.graph().statistics().all().front(), bias);
    }
    run();
  }

  void run() { rig_.run(); }
  std::vector<Tensor> results() { return rig_.results(); }

  double largest_load() {
    rig_.mixtures().end_step();
    const std::vector<double> figures = rig_.mixtures().tallies().front().take();
    const auto loads = std::span(figures).subspan(RouterTally::kFirstExpert);
    return std::ranges::max(loads) / std::reduce(loads.begin(), loads.end());
  }

 private:
  JaggedBatch batch_;
  MoeRig rig_;
};

}  // namespace

BenchmarkResult time_moe(Context& context, ExpertLoad load) {
  Device& device = context.device();
  // Few enough for the reference kernels. A CPU is timed on a sixteenth of the tokens.
  const Index checked = device.is_cuda() ? 3000 : 100;
  const Index tokens = device.is_cuda() ? 65536 : 4096;
  require_agreement(device,
                    [&](bool tuned) { return std::make_unique<MoeWork>(device, checked, load, tuned); });
  MoeWork work(device, tokens, load, true);
  const auto operations = static_cast<double>(6 * tokens * kTopK * 3 * kWidth * kHidden);
  BenchmarkResult result = time_repeats(device, {0, operations}, [&] { work.run(); });
  result.details = {{"largest_load", work.largest_load()}};
  return result;
}

}  // namespace shoal
