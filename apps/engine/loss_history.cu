#include "shoal/engine/loss_history.h"
#include "shoal/framework/error.h"
#include "shoal/framework/launch.h"

namespace shoal {
namespace {

struct Record {
  const double* loss;
  const StepFacts* facts;
  double* ring;

  SHOAL_HOST_DEVICE void operator()(Index /*only*/) const { ring[facts->step % LossHistory::kSteps] = *loss; }
};

}  // namespace

LossHistory::LossHistory(Device& device) : device_(device), ring_(device, kSteps) {
  ring_.fill_bytes(0);
}

void LossHistory::record(const double* loss, const StepFacts* facts) {
  for_each(device_, 1, Record{loss, facts, ring_.data()});
}

std::vector<double> LossHistory::read(Index step, Index count, Communicator& ranks) const {
  ensure(count <= kSteps, "only the last {} losses are kept", kSteps);
  // The whole ring is summed, so that the order of the sum does not depend on `count`.
  std::vector<double> ring = ring_.to_host();
  ranks.all_reduce(ring.data(), kSteps, DType::f64, Reduction::sum);
  std::vector<double> losses;
  for (Index past = step - count + 1; past <= step; ++past) {
    losses.push_back(ring[past % kSteps]);
  }
  return losses;
}

}  // namespace shoal
