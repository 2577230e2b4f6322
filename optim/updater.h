// The arithmetic of the optimizers, written once for dense parameters and table rows.
#pragma once

#include <type_traits>

#include "shoal/optim/update_rule.h"

namespace shoal {

// A rule in the form that kernels want.
class Updater {
 public:
  enum class Method : std::uint8_t { plain, momentum, adagrad, rowwise_adagrad, adam, ftrl };

  Updater() = default;
  explicit Updater(const UpdateRule& rule);

  // How many states a method has for each element.
  SHOAL_HOST_DEVICE static constexpr int element_states(Method method) {
    if (method == Method::adam || method == Method::ftrl) {
      return 2;
    }
    return method == Method::momentum || method == Method::adagrad ? 1 : 0;
  }

  SHOAL_HOST_DEVICE Method method() const { return method_; }

  // Calls body(the method as a constant), so that the loops inside have no branch.
  template <class Body>
  SHOAL_HOST_DEVICE void with_method(const Body& body) const {
    switch (method_) {
      case Method::plain:
        return body(Constant<Method::plain>{});
      case Method::momentum:
        return body(Constant<Method::momentum>{});
      case Method::adagrad:
        return body(Constant<Method::adagrad>{});
      case Method::rowwise_adagrad:
        return body(Constant<Method::rowwise_adagrad>{});
      case Method::adam:
        return body(Constant<Method::adam>{});
      case Method::ftrl:
        return body(Constant<Method::ftrl>{});
    }
  }

  // The gradient with the weight decay that is part of it. Row-wise Adagrad sums its squares.
  SHOAL_HOST_DEVICE float decayed(float gradient, float weight) const {
    return gradient + coupled_decay_ * weight;
  }

  // The new weight of one element. For row-wise Adagrad `first` is the row's sum, with this step already in
  // it.
  template <Method kMethod>
  SHOAL_HOST_DEVICE float apply(const StepCoefficients& step, float gradient, float weight, float& first,
                                float& second) const {
    float direction = decayed(gradient, weight);
    if constexpr (kMethod == Method::ftrl) {
      return follow_leader(step.learning_rate, direction, weight, first, second);
    } else {
      if constexpr (kMethod == Method::momentum) {
        first = momentum_ * first + direction;
        direction = first;
      } else if constexpr (kMethod == Method::adam) {
        first = first + first_gain_ * (direction - first);
        second = second + second_gain_ * (direction * direction - second);
        direction = first * step.first_correction / (sqrtf(second * step.second_correction) + epsilon_);
      } else if constexpr (kMethod != Method::plain) {
        first += kMethod == Method::adagrad ? direction * direction : 0;
        direction /= sqrtf(first) + epsilon_;
      }
      return weight - step.learning_rate * (direction + decoupled_decay_ * weight);
    }
  }

  // The same, with the states of element i in arrays.
  template <Method kMethod>
  SHOAL_HOST_DEVICE float apply_at(const StepCoefficients& step, float gradient, float weight, float row_sum,
                                   float* firsts, float* seconds, Index i) const {
    float first = element_states(kMethod) > 0 ? firsts[i] : row_sum;
    float second = element_states(kMethod) > 1 ? seconds[i] : 0;
    const float updated = apply<kMethod>(step, gradient, weight, first, second);
    if constexpr (element_states(kMethod) > 0) {
      firsts[i] = first;
    }
    if constexpr (element_states(kMethod) > 1) {
      seconds[i] = second;
    }
    return updated;
  }

 private:
  template <Method kMethod>
  using Constant = std::integral_constant<Method, kMethod>;

  SHOAL_HOST_DEVICE float follow_leader(float alpha, float gradient, float weight, float& n, float& z) const {
    // The formulas divide by the rate, which may be zero.
    const bool moves = alpha > 0;
    const float squares = n + gradient * gradient;
    const float root = sqrtf(squares);
    // The difference of the roots as a quotient, which does not cancel once n is large.
    const float sigma = squares > 0 ? gradient * gradient / ((root + sqrtf(n)) * alpha) : 0;
    z = moves ? z + gradient - sigma * weight : z;
    n = moves ? squares : n;
    const float stiffness = (beta_ + root) / alpha + l2_;
    const float updated = fabsf(z) <= l1_ || stiffness == 0 ? 0 : (copysignf(l1_, z) - z) / stiffness;
    return moves ? updated : weight;
  }

  Method method_ = Method::plain;
  float first_gain_ = 0, second_gain_ = 0, epsilon_ = 0, coupled_decay_ = 0, decoupled_decay_ = 0;
  float momentum_ = 0, beta_ = 0, l1_ = 0, l2_ = 0;
};

}  // namespace shoal
