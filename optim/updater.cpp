#include "shoal/optim/updater.h"

namespace shoal {
namespace {

Updater::Method method_of(const UpdateRule& rule) {
  using Kind = UpdateRule::Kind;
  using Method = Updater::Method;
  switch (rule.kind) {
    case Kind::sgd:
      return rule.momentum == 0 ? Method::plain : Method::momentum;
    case Kind::adagrad:
      return Method::adagrad;
    case Kind::rowwise_adagrad:
      return Method::rowwise_adagrad;
    case Kind::ftrl:
      return Method::ftrl;
    default:
      return Method::adam;
  }
}

}  // namespace

Updater::Updater(const UpdateRule& rule)
    : method_(method_of(rule)),
      first_gain_(static_cast<float>(1 - rule.beta1)),
      second_gain_(static_cast<float>(1 - rule.beta2)),
      epsilon_(static_cast<float>(rule.epsilon)),
      coupled_decay_(rule.kind == UpdateRule::Kind::adamw ? 0 : static_cast<float>(rule.weight_decay)),
      decoupled_decay_(rule.kind == UpdateRule::Kind::adamw ? static_cast<float>(rule.weight_decay) : 0),
      momentum_(static_cast<float>(rule.momentum)),
      beta_(static_cast<float>(rule.beta)),
      l1_(static_cast<float>(rule.l1)),
      l2_(static_cast<float>(rule.l2)) {}

}  // namespace shoal
