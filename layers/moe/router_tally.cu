#include "shoal/framework/launch.h"
#include "shoal/framework/reduce.h"
#include "shoal/layers/moe/router_tally.h"

namespace shoal {
namespace {

struct AddMicroBatch {
  RouterRule rule;
  bool is_first;
  const TokenCounts* counts;
  const AuxLoss::Results* aux;
  double* squares;
  double* of_step;

  SHOAL_HOST_DEVICE Index dropped() const {
    const Index capacity = rule.capacity.of(rule.gate, counts->of_micro_batch);
    Index total = 0;
    for (Index expert = 0; rule.capacity.factor > 0 && expert < rule.gate.experts; ++expert) {
      total += larger<Index>(counts->by_expert()[expert] - capacity, 0);
    }
    return total;
  }

  SHOAL_HOST_DEVICE void operator()(Index figure) const {
    double term = 0;
    if (figure == RouterTally::kAuxLoss) {
      term = aux->loss * counts->share();
    } else if (figure == RouterTally::kZLoss) {
      term = *squares * counts->inverse_of_step();
      *squares = 0;
    } else {
      term = static_cast<double>(figure == RouterTally::kDropped
                                     ? dropped()
                                     : counts->by_expert()[figure - RouterTally::kFirstExpert]);
    }
    of_step[figure] = (is_first ? 0 : of_step[figure]) + term;
  }
};

struct AddLosses {
  RouterRule rule;
  const double* of_step;
  double* loss;

  SHOAL_HOST_DEVICE void operator()(Index /*only*/) const {
    *loss += rule.aux_weight * of_step[RouterTally::kAuxLoss] + rule.z_weight * of_step[RouterTally::kZLoss];
  }
};

struct EndStep {
  RouterRule rule;
  const double* of_step;
  double* of_steps;
  Tensor bias;

  SHOAL_HOST_DEVICE void operator()(Index figure) const {
    of_steps[figure] += of_step[figure];
    if (figure < RouterTally::kFirstExpert || !bias.present()) {
      return;
    }
    Index shortfall = 0;
    for (Index other = 0; other < rule.gate.experts; ++other) {
      shortfall += static_cast<Index>(of_step[RouterTally::kFirstExpert + other] - of_step[figure]);
    }
    if (shortfall != 0) {
      bias.row<float>(0)[figure - RouterTally::kFirstExpert] +=
          shortfall > 0 ? rule.bias_rate : -rule.bias_rate;
    }
  }
};

}  // namespace

RouterTally::RouterTally(Device& device, std::string name, const RouterRule& rule)
    : device_(device), name_(std::move(name)), rule_(rule), sums_(device) {}

void RouterTally::start() {
  sums_.resize(2 * size() + 1);
  sums_.fill_bytes(0);
}

void RouterTally::add(bool is_first, const TokenCounts* counts, const AuxLoss::Results* aux,
                      const Tensor& log_totals, const Tensor& bias) {
  bias_ = bias;
  add_sum_of_squares(device_, log_totals, nullptr, squares());
  for_each(device_, size(), AddMicroBatch{rule_, is_first, counts, aux, squares(), of_step()});
}

void RouterTally::add_losses(double* loss) const {
  for_each(device_, is_here() ? 1 : 0, AddLosses{rule_, of_step(), loss});
}

void RouterTally::end_step() const {
  if (is_here()) {
    for_each(device_, size(), EndStep{rule_, of_step(), of_steps(), bias_});
  }
}

std::vector<double> RouterTally::take() {
  if (!is_here()) {
    return std::vector<double>(size());
  }
  std::vector<double> figures = download(device_, of_steps(), size());
  device_.fill(of_steps(), 0, size() * size_of(DType::f64));
  return figures;
}

}  // namespace shoal
